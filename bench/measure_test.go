package main

import (
	"path"
	"strings"
	"testing"

	"streamer/internal/testenv/services"
)

func TestMain(m *testing.M) { services.Main(m) }

func TestCheckFindsWrongTables(t *testing.T) {
	t.Chdir("..")
	url := services.ClickHouse(t)
	db := clickHouse{Server: strings.TrimSuffix(url, "/"+path.Base(url)), Database: path.Base(url)}
	s := &stack{ClickHouse: clickHouse{Server: db.Server, Database: "default"}}
	if err := s.loadInput(t.Context(), 1000, nil); err != nil {
		t.Fatal(err)
	}
	feed, err := newTrial(t.Context(), s, workloads[0], 1000)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, rows string
		right      bool
	}{
		{"the answer", "SELECT * FROM answer", true},
		{"other column types", "SELECT * REPLACE (toNullable(city) AS city, toDecimal128(total, 4) AS total, toDateTime64(ordered_at, 6) AS ordered_at) FROM answer", true},
		{"a row lost", "SELECT * FROM answer LIMIT 1, 1000", false},
		{"a row doubled", "SELECT * FROM answer UNION ALL SELECT * FROM answer LIMIT 1", false},
		{"a value changed", "SELECT * REPLACE (total + (order_id < 10) AS total) FROM answer", false},
		{"NULL as empty text", "SELECT * REPLACE (ifNull(note, '') AS note) FROM answer", false},
	} {
		services.Query(t, url, "CREATE OR REPLACE TABLE feed ENGINE = Memory AS WITH answer AS ("+feedAnswer+") "+c.rows)
		if err := feed.check(t.Context(), db); (err == nil) != c.right {
			t.Errorf("%s: check gave %v", c.name, err)
		}
	}
}
