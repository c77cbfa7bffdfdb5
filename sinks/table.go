package sinks

import (
	"context"

	"streamer/internal/batch"
)

// Table is a Sink whose rows can be read back, for dimensions and for tracing.
type Table interface {
	Sink
	// Missing reports whether the table is known not to be there, so that Prepare would create it empty.
	Missing(ctx context.Context) bool
	// CheckRows is NewCheck, which in a table cannot fail.
	CheckRows() func(*batch.Batch, *batch.Failures)
	// Scan visits the current rows, after a call of begin. It may begin again, if a service fails midway.
	Scan(ctx context.Context, scan Scan, begin func(), visit func(*batch.Batch) error) (greatest int64, err error)
	// Find visits up to limit current rows that meet a condition in the table's own SQL, each with its position in Meta.
	// It changes nothing, whatever the condition says.
	Find(ctx context.Context, condition string, limit int, visit func(*batch.Batch) error) error
}

// Scan says what Table.Scan reads.
type Scan struct {
	// From, if set, is the live table or Traits.Filled. By default it is the live one.
	From string
	// Ports are matched to columns by name. One that is not Wanted, or has no column, is NULL.
	Ports  batch.Schema
	Wanted func(port int) bool
	// OrderBy is the port that sorts the rows, and Greatest the one whose greatest value is returned, deleted rows
	// included. Either may be -1.
	OrderBy, Greatest int
}

// BadCondition is the error of a condition that a table's service refuses.
type BadCondition struct{ Cause error }

func (e BadCondition) Error() string { return e.Cause.Error() }
func (e BadCondition) Unwrap() error { return e.Cause }

// TableConfig is the Config of a table that a dimension keeps.
type TableConfig interface {
	Config
	// SortedBy reports whether the table exists, and tells its rows apart by a column.
	SortedBy(ctx context.Context, env *Env, column string) (bool, error)
}
