// Package sqldb is the sink of PostgreSQL, MySQL and MariaDB tables: it plans and widens them, delivers each block
// in one transaction with a cursor, and replaces rows for loads, replays and rebuilds.
package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/retry"
	"streamer/internal/spec"
	"streamer/internal/sqldb"
	"streamer/internal/suggest"
	"streamer/sinks"
)

// Fields is what a target that writes an SQL table has beyond the fields of any table.
type Fields struct {
	Connection spec.Text `yaml:"connection" doc:"The database of the table: PostgreSQL, MySQL or MariaDB. The default is clickhouse."`
}

// Chosen reports whether the target names such a database.
func (f *Fields) Chosen() bool { return f.Connection.Set() && f.Connection.Value != sqldb.Warehouse }

// Qualify returns what messages and checkpoints call a table of the connection.
func (f *Fields) Qualify(table string) string { return sqldb.Qualify(f.Connection.Value, table) }

// Config is a target that writes an SQL table.
type Config struct {
	Fields
	Table, Mode spec.Text
}

// Noun implements sinks.Config.
func (*Config) Noun() string { return "table" }

// Subject implements sinks.Config.
func (c *Config) Subject() spec.Text { return c.Table }

// sink is a planned table.
type sink struct {
	// db is nil offline.
	db      *sqldb.DB
	dialect dialect
	at      spec.Pos
	// name is qualified. written is as the topology has it, and live has its schema.
	connection, name string
	written, live    sqldb.Name

	in     sinks.Input
	layout *layout
	stored []int // the ports of in that the layout has
	// replaces is true for mode: replace, and hasMode for any.
	replaces, hasMode bool
	// anew is true if a rebuild cannot keep the live table.
	anew bool

	missing    bool
	statements []string
	added      batch.Schema
	// binding is to the table as it will be, until Prepare has seen it.
	binding *binding
}

var (
	_ sinks.Table         = (*sink)(nil)
	_ sinks.Counter       = (*sink)(nil)
	_ sinks.Loader        = (*sink)(nil)
	_ sinks.Upserter      = (*sink)(nil)
	_ sinks.Rebuilder     = (*sink)(nil)
	_ sinks.RangeReplacer = (*sink)(nil)
)

// connect returns a sink that knows its database.
func (c *Config) connect(env *sinks.Env) (*sink, error) {
	s := &sink{at: c.Table.Pos, connection: c.Connection.Value, name: c.Qualify(c.Table.Value), written: sqldb.ParseName(c.Table.Value)}
	address := env.Connections.Databases.Find(s.connection)
	if address == nil {
		return nil, c.Connection.Errorf("connections has no database %q%s", s.connection,
			suggest.Hint(s.connection, env.Connections.Databases.Keys()))
	}
	scheme, _, _ := strings.Cut(strings.ToLower(address.Value), ":")
	s.live, s.dialect = s.written, dialectOf(map[string]string{"postgres": sqldb.PostgreSQL,
		"postgresql": sqldb.PostgreSQL, "mysql": sqldb.MySQL}[scheme])
	switch {
	case s.dialect == nil:
		return nil, c.Connection.Errorf("streamer only reads this connection; " +
			"a target writes to PostgreSQL, MySQL, MariaDB, or the connection clickhouse")
	case s.written.Table == "":
		return nil, c.Connection.Errorf("the target needs the name of a table")
	case strings.Contains(s.connection, ":"):
		return nil, c.Connection.Errorf("a connection that is written has no colon in its name; rename it")
	case env.Services != nil && env.Unanswered[s.connection] == "":
		s.db = env.Services.Databases[s.connection]
	}
	return s, nil
}

// inspect finds the table's schema, and lets a function look at the database. That gets nil offline.
func (s *sink) inspect(ctx context.Context, env *sinks.Env, look func(*tx)) error {
	if s.db == nil {
		look(nil)
		return nil
	}
	at, err := s.db.Locate(ctx, s.written)
	if err == nil && at.Name.Schema == "" {
		return s.problem(errors.New("the connection has no default schema or database; write SCHEMA.TABLE"))
	} else if err == nil {
		s.live, s.missing = at.Name, !at.Exists
		err = transact(ctx, s.db, readOnly, look)
	}
	if err != nil && env.Lenient && !retry.IsPermanent(err) {
		env.Unanswered[s.connection] = fmt.Sprintf("%s did not answer, so targets were checked as if their tables were missing: %v",
			s.connection, err)
		s.db = nil
		return s.inspect(ctx, env, look)
	}
	return err
}

func (s *sink) problem(err error) error { return s.at.Errorf("table %s: %v", s.name, err) }

// Plan implements sinks.Config.
func (c *Config) Plan(ctx context.Context, env *sinks.Env, in sinks.Input) (sinks.Sink, error) {
	s, err := c.connect(env)
	switch {
	case err != nil:
		return nil, err
	case in.Format.Set():
		return nil, in.Format.Errorf("format is for a topic or a file; remove it")
	case len(in.Write) == 0:
		return nil, s.problem(errors.New("no port is left to write"))
	}
	if err := in.CheckMode(c.Mode.Value); err != nil {
		return nil, s.problem(err)
	}
	s.in, s.replaces, s.hasMode = in, c.Mode.Value == "replace", c.Mode.Set()
	s.layout, s.stored = layoutOf(in)
	var unfit error
	if err := s.inspect(ctx, env, func(t *tx) { unfit = s.plan(t) }); err != nil {
		return nil, err
	} else if unfit != nil {
		return nil, s.problem(unfit)
	}
	if env.FixedColumns && len(s.added) > 0 {
		return nil, s.problem(fmt.Errorf("it has no column for %s, and the topology says new_columns: refuse; "+
			"to leave that out, give the source or another step drop: [%s]; to store it, run once with new_columns: add",
			s.added, strings.Join(s.added.Names(), ", ")))
	}
	return s, nil
}

// plan says why the table cannot be written, if that is so. t is nil offline.
func (s *sink) plan(t *tx) error {
	var tied ties
	if t != nil {
		s.dialect, tied = t.dialect, t.ties(t, &table{name: s.live})
	}
	p, b, err := s.layout.plan(s.dialect, t, s.live)
	if s.anew = s.in.Rebuild > 0 && (s.missing || errors.Is(err, errLayout)); s.anew {
		if len(tied.views) > 0 {
			return fmt.Errorf("it must be laid out anew, and view %s would go on reading the old one; drop the view, and create it again afterwards",
				tied.views[0])
		}
		p, b, err = s.layout.plan(s.dialect, nil, s.filled(s.live))
	}
	if err == nil && (s.replaces || s.in.Rebuild > 0) {
		err = checkReferrers(tied)
	}
	s.binding, s.statements, s.added = b, p.statements, p.added
	return err
}

// SortedBy implements sinks.TableConfig.
func (c *Config) SortedBy(ctx context.Context, env *sinks.Env, column string) (sorted bool, err error) {
	s, err := c.connect(env)
	if err != nil {
		return false, err
	}
	err = s.inspect(ctx, env, func(t *tx) {
		sorted = t != nil && slices.ContainsFunc(t.ties(t, &table{name: s.live}).unique, func(unique []string) bool {
			return len(unique) == 1 && strings.EqualFold(unique[0], column)
		}) && !t.owns(s.live)
	})
	return sorted, err
}

func (t *tx) owns(name sqldb.Name) bool {
	found := t.describe(t, name)
	return found != nil && found.own()
}

// jobSuffix ends the name of the table that a replay or rebuild fills.
func (s *sink) jobSuffix() string {
	if s.in.Rebuild > 0 {
		return fmt.Sprint("__rebuild_", s.in.Rebuild)
	}
	return fmt.Sprintf("__replay_%x_%d", s.in.Writer, s.in.Replay)
}

// filled returns the table that gets the rows, given a spelling of the live one.
func (s *sink) filled(live sqldb.Name) sqldb.Name {
	if s.in.Rebuild == 0 && s.in.Replay == 0 {
		return live
	}
	return live.With(s.jobSuffix())
}

func (s *sink) Traits() sinks.Traits {
	traits := sinks.Traits{Place: sinks.Place{Table: s.name}, DDL: s.statements, NewColumns: s.added, Store: s.connection, Filled: s.name,
		Whole: s.replaces, Appends: !s.in.Keyed && !s.replaces, Updates: true}
	if filled := s.filled(s.written); filled != s.written {
		traits.Filled = sqldb.Qualify(s.connection, filled.String())
	}
	return traits
}

func (s *sink) Prepare(ctx context.Context, _ int) error {
	name := s.live
	if s.in.Rebuild > 0 {
		name = s.filled(name)
	}
	return retry.Do(ctx, s.connection, func() error {
		prepared, err := s.layout.prepare(ctx, s.db, name)
		if err == nil {
			s.binding = prepared
		}
		return err
	})
}

func (s *sink) Missing(ctx context.Context) bool {
	if !s.missing || s.db == nil {
		return false
	}
	at, err := s.db.Locate(ctx, s.live)
	return err == nil && !at.Exists
}

func (s *sink) CheckRows() func(*batch.Batch, *batch.Failures) { return s.newChecker().check }

func (s *sink) NewCheck() (sinks.Check, error) {
	check := s.CheckRows()
	return func(in *batch.Batch, failures *batch.Failures) error {
		check(in, failures)
		return nil
	}, nil
}
