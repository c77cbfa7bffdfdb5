package batch

import (
	"cmp"
	"slices"
)

// Code is the cause of a row error, as users see it in error_code and the streamer.code header.
type Code string

// The causes.
const (
	CodeDecode     Code = "decode"      // the record or line cannot be read
	CodeConversion Code = "conversion"  // text that is no number, date or other value of the type
	CodeOverflow   Code = "overflow"    // a value that does not fit its type or column
	CodeNull       Code = "null"        // NULL where the port, key or column forbids it
	CodeArgument   Code = "argument"    // division by zero, and other arguments with no result
	CodeUser       Code = "error"       // ERROR()
	CodeRejected   Code = "rejected"    // DD_REJECT
	CodeLookupMiss Code = "lookup_miss" // on_miss: error
	CodeMissing    Code = "missing"     // on_missing: dead_letter
	CodeExisting   Code = "existing"    // on_existing: dead_letter
	CodeLate       Code = "late"        // the state that it needs is gone
	CodeScript     Code = "script"      // a script failed
	CodeLimit      Code = "limit"       // past a stated limit of size or nesting
)

// CodeSkipped is no failure. A target gives it to a row that it leaves out on purpose.
const CodeSkipped Code = "skipped"

// Codes lists the causes.
var Codes = []Code{
	CodeDecode, CodeConversion, CodeOverflow, CodeNull, CodeArgument, CodeUser, CodeRejected, CodeLookupMiss, CodeMissing, CodeExisting,
	CodeLate, CodeScript, CodeLimit,
}

// RowError is a fault of one row, as opposed to a failing service.
type RowError struct {
	Code    Code
	Message string
}

func (e *RowError) Error() string { return e.Message }

// Failure is the error of one row of a batch.
type Failure struct {
	Row int32
	RowError
}

// Failures collects the row errors of one batch. A row keeps its first error. The zero value is ready to use.
type Failures struct {
	list   []Failure
	failed []bool
}

// Add records a row's error, unless it has one already.
func (f *Failures) Add(row int, code Code, message string) {
	if row >= len(f.failed) {
		f.failed = append(f.failed, make([]bool, row+1-len(f.failed))...)
	}
	if !f.failed[row] {
		f.failed[row] = true
		f.list = append(f.list, Failure{int32(row), RowError{code, message}})
	}
}

// Has reports whether a row has failed.
func (f *Failures) Has(row int) bool { return row < len(f.failed) && f.failed[row] }

// Len returns the number of failed rows.
func (f *Failures) Len() int { return len(f.list) }

// List returns the failures in row order. It is valid until the next Add or Reset.
func (f *Failures) List() []Failure {
	slices.SortFunc(f.list, func(a, b Failure) int { return cmp.Compare(a.Row, b.Row) })
	return f.list
}

// Reset forgets all failures.
func (f *Failures) Reset() { f.list, f.failed = f.list[:0], f.failed[:0] }

// Survivors returns the rows below n that have not failed, in the memory of into.
func (f *Failures) Survivors(into []int32, n int) []int32 {
	into = into[:0]
	for row := range n {
		if !f.Has(row) {
			into = append(into, int32(row))
		}
	}
	return into
}
