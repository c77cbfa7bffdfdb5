// Package kinds registers the kinds of target. No other package outside sinks imports one.
package kinds

import (
	"streamer/internal/connect"
	"streamer/internal/spec"
	"streamer/sinks"
	"streamer/sinks/clickhouse"
	"streamer/sinks/file"
	"streamer/sinks/sqldb"
	"streamer/sinks/topic"
)

// Fields has the YAML fields of every kind.
type Fields struct {
	ClickHouse clickhouse.Config `yaml:",inline"`
	SQL        sqldb.Fields      `yaml:",inline"`
	Topic      topic.Config      `yaml:",inline"`
	File       file.Config       `yaml:",inline"`
}

// Choose returns the config of the kind whose subject is set, and else of the first. It refuses the fields of any other.
func (f *Fields) Choose() (chosen sinks.Config, err error) {
	all := []sinks.Config{&f.ClickHouse, &f.Topic, &f.File}
	chosen = all[0]
	for _, kind := range all[1:] {
		if subject := kind.Subject(); subject.Set() && chosen.Subject().Set() {
			if chosen == all[0] {
				subject = chosen.Subject()
			}
			return nil, subject.Errorf("a target writes one table, topic or file; make a second step for the other")
		} else if subject.Set() {
			chosen = kind
		}
	}
	for _, kind := range all {
		if field := spec.FirstSet(kind); kind != chosen && field.Set() && err == nil {
			err = field.Errorf("only a %s has this field; remove it", kind.Noun())
		}
	}
	if err != nil || !f.SQL.Connection.Set() {
		return chosen, err
	} else if chosen != all[0] {
		return nil, f.SQL.Connection.Errorf("only a table has this field; remove it")
	}
	return f.table()
}

// table returns the config of a table in whichever database.
func (f *Fields) table() (chosen sinks.TableConfig, err error) {
	c := &f.ClickHouse
	if !f.SQL.Chosen() {
		return c, nil
	}
	spec.VisitTexts(c, func(_ string, field *spec.Text) {
		if field != &c.Table && field != &c.Mode && field.Set() && err == nil {
			err = field.Errorf("only a ClickHouse table has this field; remove it")
		}
	})
	return &sqldb.Config{Fields: f.SQL, Table: c.Table, Mode: c.Mode}, err
}

// Table returns the name of the table that the fields name, if they name one.
func (f *Fields) Table() string { return f.SQL.Qualify(f.ClickHouse.Table.Value) }

// Dimension returns the config of a dimension's table.
func Dimension(at spec.Pos, connection, table spec.Text) (sinks.TableConfig, error) {
	fields := Fields{ClickHouse: clickhouse.Config{Pos: at, Table: table}, SQL: sqldb.Fields{Connection: connection}}
	return fields.table()
}

// Stores returns the services that take blocks from the outbox.
func Stores(services *connect.Services) sinks.Stores {
	return append(sinks.Stores{clickhouse.NewStore(services.ClickHouse)}, sqldb.Stores(services.Databases)...)
}
