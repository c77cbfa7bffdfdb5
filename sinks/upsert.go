package sinks

import "context"

// Upserter is a Sink that keeps the keys which a load does not write.
type Upserter interface {
	// UnaskedRows counts the topology's current rows that loads have written from one time until another, in ms.
	// It counts none if the target says what becomes of such rows, or the table does not tell.
	UnaskedRows(ctx context.Context, from, until int64) (int64, error)
}
