package sqldb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/internal/spec"
)

// Relation is a table, a view or the result of a query.
type Relation struct {
	DB *DB
	// Ports has one entry a column.
	Ports batch.Schema
	// Nanos may be set before anything is read.
	Nanos batch.Nanos

	table, query string // one of them; the table is quoted
	zone         *time.Location
	columns      []column
	// castText says that PostgreSQL cannot tell the type of some text parameter from its place in the query.
	castText bool
	key      []int // a table's primary key, if reading can go on behind a value of it
}

// Describe finds the columns of a table, or else of a query, and waits while the database is down.
// The zone is that of timestamps which have none. What the database refuses is a spec.Problem.
func (db *DB) Describe(ctx context.Context, table, query spec.Text, values Values, zone *time.Location) (*Relation, error) {
	r, what := &Relation{DB: db, query: query.Value, zone: cmp.Or(zone, time.UTC)}, query
	if table.Set() {
		what = table
	}
	if strings.Trim(what.Value, ". \t\r\n") == "" {
		return nil, what.Errorf("this is empty")
	}
	describe := r.describe
	if db.ClickHouse != nil {
		describe = r.describeClickHouse
	}
	err := retry.Do(ctx, db.Name, func() error { return describe(ctx, table.Value, values) })
	if retry.IsPermanent(err) && !clickhouse.Denied(err) {
		return nil, what.Errorf("%v", err)
	} else if err != nil {
		return nil, err
	}
	for i, port := range r.Ports {
		if port.Name == "" || slices.Index(r.Ports.Names(), port.Name) != i {
			return nil, what.Errorf("column %d of the query needs a name of its own; give it one with AS", i+1)
		}
	}
	return r, nil
}

func (r *Relation) describeClickHouse(ctx context.Context, table string, values Values) error {
	if table != "" {
		existing, err := r.DB.ClickHouse.Table(ctx, table)
		if err != nil {
			return err
		}
		if r.table = clickhouse.QuoteTable(table); existing != nil && existing.NeedsFinal() {
			r.table += " FINAL"
		}
		r.query = "SELECT * FROM " + r.table
	}
	text, params, err := BindClickHouse(r.query, values)
	if err == nil {
		r.Ports, err = r.DB.ClickHouse.Describe(ctx, text, params)
	}
	return err
}

func (r *Relation) describe(ctx context.Context, table string, values Values) error {
	d, s := r.DB.dialect, r.statement()
	if table != "" {
		r.table = d.quoteTable(splitName(table))
		r.query = "SELECT * FROM " + r.table
	}
	text, err := r.bound(s, values)
	if err != nil {
		return err
	}
	rows, err := r.DB.pool.QueryContext(ctx, fmt.Sprintf(d.describe, text), s.args...)
	if isUntypedParam(err) && !r.castText {
		r.castText = true
		return r.describe(ctx, table, values)
	} else if err != nil {
		return r.DB.explain(ctx, err)
	}
	described, err := rows.ColumnTypes()
	if err = errors.Join(err, rows.Close(), rows.Err()); err != nil {
		return r.DB.explain(ctx, err)
	}
	r.columns, r.Ports = nil, nil
	for _, t := range described {
		c := d.columnOf(t)
		r.columns, r.Ports = append(r.columns, c), append(r.Ports, batch.Port{Name: c.name, Type: c.Type})
	}
	if table == "" {
		return nil
	}
	if d.inUTC != nil {
		s = r.statement()
		d.inUTC(s, ParseName(table))
		err := r.eachColumn(ctx, s, func(i int) {
			if i >= 0 {
				r.columns[i].traits |= zoned
			}
		})
		if err != nil {
			return err
		}
	}
	return r.findKey(ctx, splitName(table))
}

func (r *Relation) findKey(ctx context.Context, table []string) error {
	s, usable := r.statement(), true
	r.DB.dialect.primaryKey(s, table)
	r.key = nil
	err := r.eachColumn(ctx, s, func(i int) { r.key, usable = append(r.key, i), usable && i >= 0 && r.columns[i].traits&sorts != 0 })
	if !usable {
		r.key = nil
	}
	return err
}

// eachColumn visits the columns whose names a statement gives. One that the relation lacks is -1.
func (r *Relation) eachColumn(ctx context.Context, s *statement, visit func(i int)) error {
	return r.scan(ctx, s, []field{{column: column{columnType: typed(batch.String, 0)}}}, func(names *batch.Batch, _ *batch.Failures) error {
		for row := range names.Len() {
			visit(r.Ports.Index(string(names.Columns[0].Bytes(row))))
		}
		return nil
	})
}

func (r *Relation) statement() *statement { return &statement{dialect: r.DB.dialect} }

// bound returns the relation as a query, whose values it adds to s.
func (r *Relation) bound(s *statement, values Values) (string, error) {
	if r.table != "" {
		return r.query, nil
	}
	var unclear error
	text, err := r.DB.dialect.replaceParamsAt(r.query, values, func(value *batch.Column, before, after string) string {
		if value.Type.Kind == batch.Timestamp && r.DB.dialect != postgres { // which reads it as what it meets
			traits, found := r.comparedWith(before, after)
			if !found && r.hasTwoClocks() && !convertsZone.MatchString(r.query) {
				unclear = retry.Permanent(errors.New("the query's columns include instants, and it does not show whether a timestamp param stands " +
					"for one or for the wall clock; compare it directly with a column that the query gives, through a subquery if need be"))
			}
			return s.bind(value, 0, traits, r.zone)
		}
		if r.castText && value.Type.Kind == batch.String {
			return s.bind(value, 0, 0, r.zone) + "::text"
		}
		return s.bind(value, 0, 0, r.zone)
	})
	return text, cmp.Or(err, unclear)
}

// hasTwoClocks reports whether a time could mean one thing to some of the columns, and another in the topology's zone.
func (r *Relation) hasTwoClocks() bool {
	return r.zone != nil && r.zone.String() != "UTC" && slices.ContainsFunc(r.columns, func(c column) bool { return c.traits&zoned != 0 })
}

var (
	convertsZone = regexp.MustCompile(`(?i)CONVERT_TZ|AT\s+TIME\s+ZONE|TODATETIMEOFFSET`)
	columnBefore = regexp.MustCompile(`(?i)([\pL\pN_]+)[\x60"\]]?\s*(?:[<>=!]+|\sBETWEEN|\sBETWEEN\s+\S+\s+AND)\s*$`)
	columnAfter  = regexp.MustCompile(`^\s*[<>=!]+\s*(?:[^\s.]+\.)*[\x60"\[]?([\pL\pN_]+)`)
)

// comparedWith returns the traits of the result's column that a param between two texts is compared with, if that shows.
func (r *Relation) comparedWith(before, after string) (traits trait, found bool) {
	for _, match := range [][]string{columnBefore.FindStringSubmatch(before), columnAfter.FindStringSubmatch(after)} {
		if i := slices.IndexFunc(r.columns, func(c column) bool { return match != nil && strings.EqualFold(c.name, match[1]) }); i >= 0 {
			return r.columns[i].traits, true
		}
	}
	return 0, false
}

// Fingerprint describes which rows the relation has, given these values.
func (r *Relation) Fingerprint(values Values) string {
	text, _ := r.DB.dialect.replaceParams(r.query, values, func(value *batch.Column) string { return string(value.AppendJSON(nil, 0)) })
	return fmt.Sprintf("%q %q %q %v %v", r.DB.Identity, r.table, text, r.key, r.zone)
}

func (r *Relation) name(i int) string { return "t." + r.DB.dialect.quote(r.columns[i].name) }

// selectFrom starts a statement that reads some columns.
func (r *Relation) selectFrom(picked []int, values Values) (*statement, []field, error) {
	s, names, fields := r.statement(), make([]string, len(picked)), make([]field, len(picked))
	for i, index := range picked {
		names[i], fields[i] = r.name(index), field{column: r.columns[index], zone: r.zone}
	}
	text, err := r.bound(s, values)
	s.add("SELECT ", strings.Join(names, ", "), " FROM ", cmp.Or(r.table, "("+text+"\n)"), " AS t")
	return s, fields, err
}
