package lookup

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/clickhouse"
	"streamer/internal/spec"
	"streamer/test/testenv/services"
)

func TestMain(m *testing.M) { services.Main(m) }

// world is a new database and folder, and the shared Redis.
type world struct {
	testing.TB
	Services
	url string
	// table is unique, as lookups on tables of one name hear of each other's changes.
	table string
}

func offline(t testing.TB) *world {
	return &world{TB: t, Services: Services{Dir: t.TempDir(), Zone: time.UTC}, table: services.Name(t)}
}

func online(t testing.TB) *world {
	w := offline(t)
	w.url, w.Redis = services.ClickHouse(t), redis.NewClient(&redis.Options{Addr: services.Redis(t), MaxRetries: -1})
	var err error
	w.ClickHouse, err = clickhouse.Open(w.url, nil)
	w.must(err)
	t.Cleanup(func() { w.ClickHouse.Close(); w.Redis.Close() })
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// sql runs statements, with TABLE_ for the world's table.
func (w *world) sql(statements ...string) {
	w.Helper()
	for _, statement := range statements {
		services.Query(w, w.url, strings.ReplaceAll(statement, "TABLE_", w.table))
	}
}

func (w *world) write(name, text string) string {
	path := filepath.Join(w.Dir, name)
	w.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// plan plans a lookup whose match expressions, and as_of, have the types of the given ports.
func (w *world) plan(yaml string, given batch.Schema) (*Definition, error) {
	var cfg Config
	w.must(spec.Decode("t.yaml", []byte("{"+strings.ReplaceAll(yaml, "TABLE_", w.table)+"}"), &cfg, nil))
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	var types []batch.Type
	for _, port := range given {
		types = append(types, port.Type)
	}
	return Plan(w.Context(), &cfg, types, w.Services)
}

// shard is a Finder whose commits and clock are moved by hand, and whose queries are counted.
type shard struct {
	*Finder
	w       *world
	ctx     context.Context
	input   batch.Schema
	commits int64
	clock   time.Time
	behind  table
	queries int
}

// shard starts a lookup as a new process would.
func (w *world) shard(yaml, given string) *shard {
	w.Helper()
	s := &shard{w: w, ctx: w.Context(), input: batchtest.Ports(w, given), clock: time.Now()}
	d, err := w.plan(yaml, s.input)
	w.must(err)
	s.behind, d.table = d.table, s
	s.Finder, err = d.NewFinder(s.ctx, func() int64 { return s.commits })
	w.must(err)
	s.now = func() time.Time { return s.clock }
	return s
}

func (s *shard) fetch(ctx context.Context, keys []*batch.Column, visit func(*batch.Batch) error) error {
	s.queries++
	return s.behind.fetch(ctx, keys, visit)
}

// find takes rows of JSON values, as in `1,"a" | 2,"b"`, and prints the results likewise, with - for a miss.
func (s *shard) find(rows string) (string, error) {
	lines, columns := strings.Split(rows, " | "), batch.New(s.input).Columns
	for _, line := range lines {
		for i, value := range strings.SplitN(line, ",", len(columns)) {
			columns[i].AppendRow(batchtest.Column(s.w, columns[i].Type, value), 0)
		}
	}
	result, err := s.Find(s.ctx, columns, len(lines), &batch.Failures{})
	if err != nil {
		return "", err
	}
	for row := range lines {
		var values []string
		for _, c := range result.Columns {
			values = append(values, string(c.AppendJSON(nil, row)))
		}
		lines[row] = strings.Join(values, ",")
	}
	for _, row := range result.Missed {
		lines[row] = "-" + strings.Trim(strings.ReplaceAll(lines[row], "null", ""), ",")
	}
	return strings.Join(lines, " | "), nil
}

func (s *shard) expect(rows, want string) {
	s.w.Helper()
	if got, err := s.find(rows); err != nil || got != want {
		s.w.Errorf("%s\n gives %s (%v)\n want  %s", rows, got, err, want)
	}
}

func (s *shard) expectQueries(want int) {
	s.w.Helper()
	if s.queries != want {
		s.w.Errorf("%d queries, want %d", s.queries, want)
	}
}

func expectError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}
