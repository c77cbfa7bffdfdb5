package lookup

import (
	"context"

	"streamer/internal/batch"
	"streamer/internal/guess"
)

// typeLikeTable gives types to the text of a file that stands in for a table, so that later steps type as they
// would with the table: those that are known, and else the ones that every value is plainly written in.
func (f *file) typeLikeTable(ctx context.Context, columns, known batch.Schema) error {
	guesses := make([]guess.Column, len(columns))
	err := f.each(ctx, func(rows *batch.Batch, _ *batch.Failures) {
		for i, c := range rows.Columns {
			for row := range rows.Len() {
				if c.Type.Kind == batch.String && !c.IsNull(row) && len(c.Bytes(row)) > 0 {
					guesses[i].See(c.Bytes(row))
				}
			}
		}
	})
	for i := range columns {
		if at := known.Index(columns[i].Name); at >= 0 && columns[i].Type.Kind == batch.String {
			columns[i].Type = known[at].Type
		} else if guessed := guesses[i].Type(); guessed.Kind != batch.String {
			columns[i].Type = guessed
		}
	}
	return err
}
