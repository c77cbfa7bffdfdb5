package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A sqlServer is one that compose/real.sh starts.
type sqlServer struct {
	variable  string // has its URL
	function  string // ClickHouse's, that writes to it
	timestamp string
}

var (
	postgres = sqlServer{"STREAMER_TEST_POSTGRES", "postgresql", "timestamp(3)"}
	mysql    = sqlServer{"STREAMER_TEST_MYSQL", "mysql", "datetime(3)"}
)

// address starts the databases if they are not up. They stop with Kafka.
func (d sqlServer) address(s *stack) (string, error) {
	line := regexp.MustCompile(d.variable + "=(.*)")
	env, err := os.ReadFile(s.path("env"))
	if err != nil {
		return "", err
	}
	if found := line.FindSubmatch(env); found != nil {
		return string(found[1]), nil
	}
	if err := command(exec.Command("compose/real.sh", "databases", s.dir)); err != nil {
		return "", err
	}
	return d.address(s)
}

// server is the input that only gives the server's URL.
func (d sqlServer) server(_ context.Context, z *wideSize, _ string) (prepared, error) {
	address, err := d.address(z.stack)
	return prepared{name: address}, err
}

// copyView makes a table of a view, and returns the server's URL.
func (d sqlServer) copyView(ctx context.Context, z *wideSize, view, table, columns string) (string, error) {
	address, err := d.address(z.stack)
	if err != nil {
		return "", err
	}
	if err := execute(ctx, address, "DROP TABLE IF EXISTS "+table, "CREATE TABLE "+table+" ("+columns+")"); err != nil {
		return "", err
	}
	u, err := url.Parse(address)
	if err != nil {
		return "", err
	}
	password, _ := u.User.Password()
	return address, z.views.execute(ctx, fmt.Sprintf("INSERT INTO FUNCTION %s('%s', '%s', '%s', '%s', '%s') SELECT * FROM %s",
		d.function, u.Host, u.Path[1:], table, u.User.Username(), password, view))
}

// sqlOrders gives a server's URL. Its table is orders_${ROWS}.
func sqlOrders(d sqlServer) input {
	return func(ctx context.Context, z *wideSize, _ string) (p prepared, err error) {
		p.name, err = d.copyView(ctx, z, "orders", fmt.Sprint("orders_", z.records),
			"order_id bigint PRIMARY KEY, customer_id bigint, product_id integer, quantity integer, unit_price decimal(12, 2), "+
				"status text, country text, city text, email text, note text, ordered_at "+d.timestamp)
		if err == nil {
			p.bytes, err = z.valueBytes(ctx)
		}
		return p, err
	}
}

func clickHouseOrders(ctx context.Context, z *wideSize, name string) (prepared, error) {
	err := z.views.execute(ctx, "CREATE OR REPLACE TABLE "+name+" ENGINE = MergeTree ORDER BY order_id AS SELECT * FROM typed_orders")
	bytes, sizeErr := z.valueBytes(ctx)
	return prepared{z.views.Database + "." + name, bytes}, errors.Join(err, sizeErr)
}

// valueBytes stands for the size of a table of orders, which each database stores in its own way.
func (z *wideSize) valueBytes(ctx context.Context) (bytes int64, err error) {
	sum, err := z.views.query(ctx,
		"SELECT sum(40 + length(status) + length(country) + length(city) + length(email) + length(ifNull(note, ''))) FROM orders")
	if err == nil {
		_, err = fmt.Sscan(sum, &bytes)
	}
	return bytes, err
}

// postgresProducts gives the server's URL. Its table is products.
func postgresProducts(ctx context.Context, z *wideSize, _ string) (prepared, error) {
	address, err := postgres.copyView(ctx, z, "products", "products", "product_id integer PRIMARY KEY, category text")
	return prepared{name: address}, err
}

// redisProducts gives the start of the keys of its hashes, which end in the product's id.
func redisProducts(ctx context.Context, z *wideSize, name string) (prepared, error) {
	products, err := z.views.query(ctx, "SELECT product_id, category FROM products")
	if err != nil {
		return prepared{}, err
	}
	client := redis.NewClient(&redis.Options{Addr: z.stack.Redis})
	defer client.Close()
	_, err = client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for line := range strings.SplitSeq(products, "\n") {
			id, category, _ := strings.Cut(line, "\t")
			pipe.HSet(ctx, name+":"+id, "category", category)
		}
		return nil
	})
	return prepared{name: name}, err
}
