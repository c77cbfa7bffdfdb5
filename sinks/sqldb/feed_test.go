package sqldb_test

import (
	"encoding/base64"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/command/replay"
	"streamer/internal/engine"
	"streamer/internal/engine/ledger"
	"streamer/test/conformance"
	"streamer/test/enginetest"
	"streamer/test/testenv/services"
)

func TestMain(m *testing.M) { enginetest.Main(m) }

const header = "connections: {db: '${DB}'}\n"

// product is a kind of database, and the sign that quotes its names.
type product struct {
	name, quote string
	open        func(testing.TB) *services.Database
}

var products = []product{{"postgres", `"`, services.Postgres}, {"mariadb", "`", services.MySQL}}

// feed is a topology whose connection db is a database of its own.
type feed struct {
	*enginetest.Feed
	product
	db *services.Database
}

func (p product) connect(f *enginetest.Feed) *feed {
	db := p.open(f.T)
	f.Env["DB"] = db.URL
	return &feed{f, p, db}
}

func onEach(t *testing.T, test func(*feed)) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for _, p := range products {
		tests[p.name] = func(t *testing.T) { test(p.connect(enginetest.New(t, ""))) }
	}
	enginetest.Together(t, tests)
}

func (f *feed) define(top string, steps ...string) {
	f.Edit(header + top + "\ncommit_every: 100ms\nsteps:\n  - " + strings.Join(steps, "\n  - ") + "\n")
}

func source(fields string) string {
	return `{name: src, source: {topic: "${NAME}-in", format: json, ` + fields + "}}"
}

func (f *feed) either(postgres, mariaDB string) string {
	if f.name == "postgres" {
		return postgres
	}
	return mariaDB
}

// rows spells a result as "a,b|c,NULL".
func (f *feed) rows(query string) string {
	f.T.Helper()
	var lines []string
	for _, row := range f.db.Rows(query) {
		texts := slices.Repeat([]string{"NULL"}, len(row))
		for i, value := range row {
			if value != nil {
				texts[i] = *value
			}
		}
		lines = append(lines, strings.Join(texts, ","))
	}
	return strings.Join(lines, "|")
}

func (f *feed) expect(query, want string) {
	f.T.Helper()
	if got := f.rows(query); got != want {
		f.T.Errorf("%s\n got: %s\nwant: %s", query, got, want)
	}
}

// expectLetters takes a part of the message of each, in the order of their records.
func (f *feed) expectLetters(parts ...string) {
	f.T.Helper()
	var got []string
	for _, letter := range f.DeadLetters() {
		offset := enginetest.Header(letter, "streamer.offset")
		got = append(got, strings.Repeat(" ", 6-len(offset))+offset+" "+enginetest.Header(letter, "streamer.error"))
	}
	if slices.Sort(got); !slices.EqualFunc(got, parts, strings.Contains) {
		f.T.Errorf("got the dead letters\n%s\nwant %q", strings.Join(got, "\n"), parts)
	}
}

func (f *feed) options() replay.Options {
	return replay.Options{Engine: engine.Options{Log: slog.New(slog.NewTextHandler(f.T.Output(), nil))}}
}

func (f *feed) rebuild() error {
	t, connected := f.Open()
	_, err := replay.Rebuild(f.T.Context(), t, connected, f.options())
	return err
}

func (f *feed) replay(from, to string) error {
	t, connected := f.Open()
	_, err := replay.Range(f.T.Context(), t, connected, from, to, f.options())
	return err
}

func (f *feed) redrive() {
	f.T.Helper()
	t, connected := f.Open()
	_, err := replay.Redrive(f.T.Context(), t, connected, ledger.Filter{}, f.options())
	f.Must(err)
}

func (p product) quoted(name string) string {
	return p.quote + strings.ReplaceAll(name, p.quote, p.quote+p.quote) + p.quote
}

// An owner is frozen while it holds its locks.
func TestConforms(t *testing.T) {
	t.Parallel()
	for _, p := range products {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			conformance.Run(t, conformance.Kind{
				Keys: true, Updates: true, Table: true, KillAt: []string{"uncommitted", "inserted"}, FreezeAt: "uncommitted",
				Open: func(of *enginetest.Feed) conformance.Site {
					f := p.connect(of)
					target := func(name string) string { return "connection: db, table: " + conformance.Quote(p.quoted(name)) }
					return conformance.Site{Header: header, Target: target, Read: f.read}
				},
			})
		})
	}
}

func (f *feed) read(name string, ports batch.Schema) (rows []conformance.Row) {
	var columns []string
	for _, port := range ports {
		columns = append(columns, f.quoted(port.Name))
	}
	for _, values := range f.db.Rows("SELECT " + strings.Join(columns, ", ") + " FROM " + f.quoted(name)) {
		row := conformance.Row{}
		for i, value := range values {
			if value != nil && ports[i].Type.Kind == batch.Binary {
				row[ports[i].Name] = base64.StdEncoding.EncodeToString([]byte(*value))
			} else if value != nil {
				row[ports[i].Name] = *value
			}
		}
		rows = append(rows, row)
	}
	return rows
}
