package lookup

import (
	"testing"

	"streamer/internal/batch/batchtest"
)

func TestMistakes(t *testing.T) {
	w := online(t)
	w.sql("CREATE TABLE product (k Int32, name String, tags Array(String)) ORDER BY k")
	const rest = ", match: {k: k}, ports: [name]"
	for yaml, want := range map[string]string{
		"table: product, file: a.csv" + rest:                        "exactly one of",
		"table: product, ports: [name]":                             "needs match",
		"table: product, match: {k: k}":                             "needs ports",
		"table: produkt" + rest:                                     `t.yaml:1:9: ClickHouse has no table "produkt"`,
		"table: product, match: {k: k}, ports: [nam]":               `product has no column "nam"; did you mean "name"?`,
		"table: product, match: {k: k}, ports: [name, NAME]":        `"NAME" twice`,
		"table: product, match: {name: k}, ports: [k]":              "convert it with TO_CHAR",
		"table: product, match: {tags: k}, ports: [k]":              "cannot match on tags",
		"table: product, order_by: [rank desc]" + rest:              `no column "rank"`,
		"table: product, as_of: at" + rest:                          "valid_from and valid_to",
		"table: product, on_miss: error, default: {name: x}" + rest: "no row would get the default",
		"table: product, connection: erp" + rest:                    `connections has no database "erp"`,
		"query: SELECT * FROM product WHERE k > $$least" + rest:     "$$least has no value",
		"query: SELECT nope FROM product" + rest:                    "t.yaml:1:9: ClickHouse: ",
		"file: a.csv, wait: 1s" + rest:                              "no wait or ttl",
		`redis: "p:{key}"` + rest:                                   "match gives no value for {key}",
		`redis: "p"` + rest:                                         "put {k} in",
		`redis: "p:{k}", types: {nam: integer}` + rest:              `did you mean "name"`,
	} {
		_, err := w.plan(yaml, batchtest.Ports(t, "k integer, at date"))
		expectError(t, err, want)
	}
	for _, in := range []string{"table: product", "query: SELECT 1", `redis: "p:{k}"`} {
		_, err := offline(t).plan(in+rest, batchtest.Ports(t, "k integer"))
		expectError(t, err, "--input NAME=FILE")
	}
}
