package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/retry"
	"streamer/internal/sqldb"
	"streamer/sinks"
)

// longestName is the bytes after which PostgreSQL cuts a name.
const longestName = 63

// errLayout marks a table of streamer's that only a rebuild can fit to its target.
var errLayout = errors.New("name a new table, or lay this one out anew with streamer replay --rebuild")

// preparation is what it takes for a table to be written.
type preparation struct {
	dialect
	*layout
	// table is as it will be after the statements.
	table      *table
	statements []string
	added      batch.Schema
}

// plan checks a layout against a table. t is nil offline, where nothing exists.
func (l *layout) plan(d dialect, t *tx, name sqldb.Name) (*preparation, *binding, error) {
	p := &preparation{dialect: d, layout: l}
	var tied ties
	exists := func(name sqldb.Name) bool { return t != nil && t.describe(t, name) != nil }
	if t != nil {
		if p.table = t.describe(t, name); p.table != nil {
			tied = t.ties(t, p.table)
		}
	}
	var err error
	switch {
	case p.table == nil:
		err = p.create(name)
	case p.table.own():
		err = p.evolve(tied)
	}
	if err != nil {
		return p, nil, err
	}
	b, err := l.bind(d, p.table)
	if err == nil && !p.table.own() {
		err = b.checkUsers(d, tied)
	}
	if err != nil {
		return p, nil, err
	}
	needed := booksOf(d, name.Schema)
	if l.Keyed {
		needed = append(needed, b.versionsBook(d))
	}
	for _, book := range needed {
		if !exists(book.name) {
			p.statements = append(p.statements, book.create(d)...)
		}
	}
	return p, b, nil
}

// newColumn returns the column of a port in a table of streamer's.
func (p *preparation) newColumn(port int) (*column, error) {
	name, texts := p.Ports[port].Name, 0
	if slices.Contains(p.Key, port) {
		texts = p.keyTexts()
	}
	isOrigin := slices.ContainsFunc(origins, func(o origin) bool { return strings.EqualFold(o.name, name) })
	switch {
	case isOrigin || strings.EqualFold(name, versionColumn):
		return nil, fmt.Errorf("streamer fills a column %q itself; rename the port, or drop it", name)
	case len(name) > longestName:
		return nil, fmt.Errorf("the name of port %q has more than %d bytes; rename it", name, longestName)
	}
	return p.created(name, p.Ports[port].Type, texts), nil
}

func (p *preparation) create(name sqldb.Name) error {
	if len(name.Table) > longestName {
		return fmt.Errorf("its name has more than %d bytes; shorten it", longestName)
	}
	made := book{name: name, comment: ownComment}
	for port := range p.Ports {
		c, err := p.newColumn(port)
		if err != nil {
			return err
		}
		made.columns = append(made.columns, c)
	}
	for _, port := range p.Key {
		made.key = append(made.key, p.Ports[port].Name)
	}
	for _, o := range p.origins() {
		c := p.created(o.name, batch.Of(o.kind), 0)
		c.options, made.columns = " NOT NULL DEFAULT 0", append(made.columns, c)
	}
	if p.Keyed {
		made.columns = append(made.columns, p.created(versionColumn, batch.Of(batch.Binary), keyCharacters/versionBytes))
	}
	p.table, p.statements = &table{name: name, comment: ownComment, columns: made.columns}, made.create(p.dialect)
	return nil
}

func addColumn(d dialect, to *table, c *column) string {
	return "ALTER TABLE " + quoteTable(d, to.name) + " ADD COLUMN " + c.definition(d)
}

// evolve adds and widens columns.
func (p *preparation) evolve(tied ties) error {
	if p.table.comment != ownComment {
		return fmt.Errorf("its comment is not %q; put that back, or if a newer streamer has created it, use that one", ownComment)
	}
	var key []string
	for _, port := range p.Key {
		key = append(key, p.Ports[port].Name)
	}
	keyed := p.table.column(versionColumn) != nil
	if keyed != p.Keyed || len(key) > 0 && (len(tied.unique) == 0 || !containsAll(key, tied.unique[0]) || !containsAll(tied.unique[0], key)) {
		return fmt.Errorf("it was created for another key; %w", errLayout)
	}
	for port := range p.Ports {
		wanted, err := p.newColumn(port)
		if err != nil {
			return err
		}
		if c := p.table.column(wanted.name); c != nil {
			if err := p.widen(port, c, wanted); err != nil {
				return err
			}
			continue
		}
		if slices.Contains(p.Flags, port) {
			wanted.options += " DEFAULT FALSE"
		}
		p.statements, p.table.columns = append(p.statements, addColumn(p.dialect, p.table, wanted)), append(p.table.columns, wanted)
		if !slices.Contains(p.Private, port) {
			p.added = append(p.added, p.Ports[port])
		}
	}
	return nil
}

func containsAll(names, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(name string) bool {
		return !slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
	})
}

// widen makes a column hold all values of its port, given the column that a new table would have.
func (p *preparation) widen(port int, c, wanted *column) error {
	have, need := c.holds, p.Ports[port].Type.Nullable()
	exact := func(t batch.Type) bool { return t.Kind.Countable() && t.Kind != batch.Double }
	switch {
	case need.Kind == batch.Null, have.Kind == batch.Double && need.Kind == batch.Integer, have.Kind == batch.Timestamp && need.Kind == batch.Date:
		return nil
	case !exact(have) || !exact(need) || have.Kind == batch.Boolean:
		if have.Kind == wanted.holds.Kind {
			return nil
		}
	case have.Scale >= need.Scale && have.Digits()-have.Scale >= need.Digits()-need.Scale && (have.Kind == need.Kind || need.Kind != batch.Decimal ||
		have.Digits() > need.Digits()):
		if c.greatest == 0 || c.greatest >= wanted.greatest {
			return nil
		}
		fallthrough
	default:
		// The versions of a key are filed by the kind of its columns.
		common, _ := batch.Common(have, need)
		rekeyed := slices.Contains(p.Key, port) && common.Kind == batch.Decimal && have.Kind != batch.Decimal
		if common.Digits()-common.Scale >= have.Digits()-have.Scale && !rekeyed {
			*c = *p.created(c.name, common, 0)
			p.statements = append(p.statements, p.retype(quoteTable(p.dialect, p.table.name), c))
			return nil
		}
	}
	return fmt.Errorf("column %q is a %s, and its port is now a %s; convert the port, %w", c.name, c.declared, need, errLayout)
}

// checkUsers refuses a table of the user's in which a key could have two rows, or that would refuse every row.
func (b *binding) checkUsers(d dialect, tied ties) error {
	key := b.keyNames()
	switch {
	case b.Keyed && len(key) == 0:
		return errors.New("the stream has one row that changes, and no key to find it by; add a port with a constant, and make that the key")
	case b.Keyed && !slices.ContainsFunc(tied.unique, func(unique []string) bool { return containsAll(key, unique) }):
		return fmt.Errorf("no unique index covers the target's key; run: ALTER TABLE %s ADD UNIQUE (%s)",
			quoteTable(d, b.table.name), strings.Join(quoteAll(d, key), ", "))
	}
	filled := b.filledNames()
	for _, c := range b.table.columns {
		if c.notNull && !c.hasDefault && !c.computed && !slices.Contains(filled, c.name) && b.OnMissing == sinks.Pass {
			return fmt.Errorf("column %q needs a value, and no port fills it; add a port, or give the column a default", c.name)
		}
	}
	return nil
}

// prepareRounds is how often prepare looks at a table that other processes may be changing too.
const prepareRounds = 8

// prepare makes one attempt to create or extend a table, and what goes with it.
func (l *layout) prepare(ctx context.Context, db *sqldb.DB, name sqldb.Name) (b *binding, err error) {
	for range prepareRounds {
		// A statement may fail because another process has just run it. The next round tells.
		changing := false
		err = transact(ctx, db, usualPatience, func(t *tx) {
			var p *preparation
			var unfit error
			if p, b, unfit = l.plan(t.dialect, t, name); unfit != nil {
				t.refuse("table %s: %w", name, unfit)
			}
			changing = t.err == nil && len(p.statements) > 0
			t.exec(p.statements...)
		})
		if !changing || err != nil && !retry.IsPermanent(err) {
			return b, err
		}
	}
	if err == nil {
		err = errors.New("something else keeps changing it")
	}
	return nil, fmt.Errorf("preparing table %s: %w", name, err)
}
