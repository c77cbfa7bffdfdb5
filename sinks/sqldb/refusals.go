package sqldb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/retry"
	"streamer/sinks"
)

// longestCause bounds the server's words, which may quote a whole row.
const longestCause = 1000

func cleanCause(cause string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(fmt.Sprintf("%.*s", longestCause, cause), "\x00", ""), "?")
}

func (t *tx) refusalRows(b *block) string {
	return fmt.Sprintf(" FROM %s WHERE lane = %s AND block_end = %d", t.table(beside(b.Into, refusalsTable)), t.text(b.End.Lane), b.End.Reached)
}

func (t *tx) recordRefusals(b *block, refused []batch.Failure) {
	if len(refused) == 0 {
		return
	}
	kept := refusalsBook(t.dialect, b.Into.Schema)
	fields := make([]field, len(kept.columns))
	for i, c := range kept.columns {
		fields[i] = field{c, batch.NewColumn(c.holds)}
	}
	lanes, ends, rows, codes, messages := fields[0].values, fields[1].values, fields[2].values, fields[3].values, fields[4].values
	for _, failure := range refused {
		lanes.AppendString(b.End.Lane)
		ends.Ints, rows.Ints = append(ends.Ints, b.End.Reached), append(rows.Ints, int64(failure.Row))
		codes.AppendString(string(failure.Code))
		messages.AppendString(cleanCause(failure.Message))
	}
	t.insert(t, t.table(kept.name), fields, batch.Sequence(nil, len(refused)))
}

func (t *tx) refusals(b *block) (refused []batch.Failure) {
	var next batch.Failure
	t.each("SELECT row_index, code, message"+t.refusalRows(b)+" ORDER BY row_index", func() { refused = append(refused, next) },
		&next.Row, &next.Code, &next.Message)
	return refused
}

// publish makes dead letters of the refused rows that are none yet, and then deletes their record.
func (c *courier) publish(ctx context.Context, b *block, rows *batch.Batch, refused []batch.Failure) error {
	refused = slices.DeleteFunc(refused, func(f batch.Failure) bool { return int(f.Row) < b.lettered })
	for some := range slices.Chunk(refused, batch.Size) {
		c.terms.Reached("refused")
		target, ok := c.sender.Sink(b.Name).(*sink)
		if !ok {
			return c.sender.Rejectable(b.Name, some[0].Message)
		}
		letters := target.asInput(rows, some)
		if err := c.sender.Reject(ctx, b, letters); err != nil {
			return err
		}
		if err := b.Omit(letters.Omit); err != nil {
			return err
		}
	}
	return retry.Do(ctx, c.db.Name, func() error {
		return transact(ctx, c.db, c.terms.Term, func(t *tx) { t.exec("DELETE" + t.refusalRows(b)) })
	})
}

// asInput gives refused rows the ports of the target's input. Those that were not stored are NULL, and the others keep their old types.
func (s *sink) asInput(rows *batch.Batch, refused []batch.Failure) sinks.Refused {
	found := sinks.Refused{Omit: omission(refused)}
	ports := slices.Clone(s.in.Ports)
	for i := range ports {
		if stored := rows.Ports.Index(ports[i].Name); stored >= 0 {
			ports[i].Type = rows.Ports[stored].Type
		}
	}
	found.Rows = batch.New(ports)
	for n, failure := range refused {
		for i, c := range found.Rows.Columns {
			if stored := rows.Ports.Index(ports[i].Name); stored >= 0 {
				c.AppendRow(rows.Columns[stored], int(failure.Row))
			} else {
				c.AppendNull()
			}
		}
		found.Rows.Meta = append(found.Rows.Meta, rows.Meta[failure.Row])
		found.Failures = append(found.Failures, batch.Failure{Row: int32(n), RowError: failure.RowError})
	}
	return found
}
