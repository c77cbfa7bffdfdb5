package sqldb

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func markParams(d *dialect, query string) (string, error) {
	return d.replaceParams(query, func(name string) *batch.Column {
		if len(name) > 1 {
			return nil
		}
		return batch.NewColumn(batch.Of(batch.Bigint))
	}, func(*batch.Column) string { return "<>" })
}

func TestParamsOutsideQuotesAndComments(t *testing.T) {
	for _, c := range []struct {
		dialect     *dialect
		query, want string
	}{
		{postgres, `$$a+$$b, '$$a', "$$a", x$$a; -- $$a`, `<>+<>, '$$a', "$$a", x$$a`},
		{postgres, `'it''s $$a' $$a '\' $$a E'\' $$a' $$a`, `'it''s $$a' <> '\' <> E'\' $$a' <>`},
		{postgres, `/* /* $$a */ $$a */ $$a`, `/* /* $$a */ $$a */ <>`},
		{postgres, `$q$ $$a $q$ $$some text$$ $$ 1 $$ $$a`, `$q$ $$a $q$ $$some text$$ $$ 1 $$ <>`},
		{postgres, `$$a, '$$', ';'`, `<>, '$$', ';'`},
		{mySQL, "'\\' $$a' `$$a` \"\\\" $$a\" # $$a\n/* /* */ $$a;", "'\\' $$a' `$$a` \"\\\" $$a\" # $$a\n/* /* */ <>"},
		{sqlServer, `[a]] $$a] #t $$a`, `[a]] $$a] #t <>`},
	} {
		if got, err := markParams(c.dialect, c.query); got != c.want || err != nil {
			t.Errorf("%s: got %s (%v), want %s", c.query, got, err, c.want)
		}
	}
	if _, err := markParams(postgres, "SELECT $$typo"); err == nil || !strings.Contains(err.Error(), "$$typo has no value") {
		t.Errorf("got %v", err)
	}
}

func FuzzParams(f *testing.F) {
	f.Add(`SELECT $$a, E'\'', $q$ $$ $q$, [x]]], /* /* */ */ -- ;`)
	f.Fuzz(func(t *testing.T, query string) {
		for _, d := range []*dialect{postgres, mySQL, sqlServer, clickHouse} {
			if got, err := markParams(d, query); !strings.Contains(query, "$$") && (err != nil || !strings.HasPrefix(query, got)) {
				t.Errorf("%s changed %q to %q (%v)", d.name, query, got, err)
			}
		}
	})
}

func TestTableNames(t *testing.T) {
	for name, want := range map[string]string{
		`orders`: `[orders]`, `sales.Order Lines`: `[sales].[Order Lines]`, `"a.b".[c]]d]`: `[a.b].[c]]d]`, `x]; DROP TABLE y`: `[x]]; DROP TABLE y]`,
	} {
		if got := sqlServer.quoteTable(splitName(name)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

// The values are in the forms that SQL Server's driver documents.
func TestSQLServerValues(t *testing.T) {
	var r result
	at := time.Date(2026, 1, 31, 8, 30, 0, 500_000_000, time.FixedZone("", 3600))
	values := map[string]any{
		"UNIQUEIDENTIFIER": []byte("\x67\x45\x23\x01\xab\x89\xef\xcd\x01\x23\x45\x67\x89\xab\xcd\xef"),
		"MONEY":            []byte("-1.2500"), "BIT": true, "TIME": at, "DATETIMEOFFSET": at,
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		cells := r.start([]field{{column: column{name, sqlServer.types[name]}}}, batch.RejectNanos)
		if err := cells[0].(*cell).Scan(values[name]); err != nil {
			t.Fatal(err)
		}
		want := map[string]string{"UNIQUEIDENTIFIER": `"01234567-89ab-cdef-0123-456789abcdef"`, "MONEY": "-1.2500",
			"BIT": "true", "TIME": `"08:30:00.5"`, "DATETIMEOFFSET": `"2026-01-31T07:30:00.5Z"`}
		if got := batchtest.Values(r.rows.Columns[0])[0]; got != want[name] {
			t.Errorf("%s: got %s, want %s", name, got, want[name])
		}
	}
}
