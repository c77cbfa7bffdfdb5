// Package kinds registers the kinds of target. No other package outside sinks imports one.
package kinds

import (
	"streamer/internal/connect"
	"streamer/internal/spec"
	"streamer/sinks"
	"streamer/sinks/clickhouse"
	"streamer/sinks/file"
	"streamer/sinks/topic"
)

// Fields has the YAML fields of every kind.
type Fields struct {
	ClickHouse clickhouse.Config `yaml:",inline"`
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
	return chosen, err
}

// Table returns the name of the table that the fields name, if they name one.
func (f *Fields) Table() string { return f.ClickHouse.Table.Value }

// Dimension returns the config of a dimension's table.
func Dimension(at spec.Pos, connection, table spec.Text) (sinks.TableConfig, error) {
	fields := Fields{ClickHouse: clickhouse.Config{Pos: at, Table: table}}
	if connection.Set() && connection.Value != "clickhouse" {
		return nil, connection.Errorf("no kind of target writes to another connection; remove it")
	}
	return &fields.ClickHouse, nil
}

// Stores returns the services that take blocks from the outbox.
func Stores(services *connect.Services) sinks.Stores {
	return sinks.Stores{clickhouse.NewStore(services.ClickHouse)}
}
