package clickhouse_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"streamer/test/testenv/services"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Blocks are inserted through input(), so that the server can check the lease in the same statement. Given such a
// statement, the driver drops all that follows the column list, and the server stores the block as it is.
// That is why Client.Insert slips the table name statementInBody past it. When this test fails, try without.
func TestDriverCannotSendAnInsertWithInput(t *testing.T) {
	database := services.ClickHouse(t)
	services.Query(t, database, "CREATE TABLE t (n UInt8) ENGINE Memory")
	address, err := url.Parse(database)
	must(t, err)
	password, _ := address.User.Password()
	var sent string
	conn, err := driver.Open(&driver.Options{
		Protocol: driver.HTTP, Addr: []string{address.Host},
		Auth: driver.Auth{Database: strings.Trim(address.Path, "/"), Username: address.User.Username(), Password: password},
		TransportFunc: func(next *http.Transport) (http.RoundTripper, error) {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				sent = r.URL.Query().Get("query")
				return next.RoundTrip(r)
			}), nil
		},
	})
	must(t, err)
	defer conn.Close()

	block := strings.NewReader("\x01\x01\x01n\x05UInt8\x07") // one column, one row
	must(t, conn.InsertFormat(t.Context(), "Native", "INSERT INTO t (n) SELECT n + 1 FROM input('n UInt8')", block))
	if stored := services.Query(t, database, "SELECT n FROM t"); sent != "INSERT INTO t (n) FORMAT Native" || stored != "7" {
		t.Errorf("the driver now sends %q, and stores %s: remove statementInBody, if a statement of 100 KB also stays out of the URL", sent, stored)
	}
}
