package batch_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func TestViewsAndAppendedColumnsHaveTheirRows(t *testing.T) {
	batchtest.Check(t, func(t *rapid.T) {
		ports := batchtest.DrawPorts(t)
		whole, more, borrowing := batchtest.DrawBatch(t, ports, 20), batchtest.DrawBatch(t, ports, 20), batch.New(ports)
		borrowing.Gather(more, batch.Sequence(nil, more.Len()))
		want := slices.Concat(batchtest.JSON(whole), batchtest.JSON(more), batchtest.JSON(more))
		for _, other := range []*batch.Batch{more, borrowing} {
			for i, c := range whole.Columns {
				c.Append(other.Columns[i])
			}
			whole.Meta = append(whole.Meta, other.Meta...)
		}
		from := rapid.IntRange(0, len(want)).Draw(t, "from")
		to := rapid.IntRange(from, len(want)).Draw(t, "to")
		var view batch.Batch
		view.View(whole, from, to)
		for _, c := range view.Columns {
			c.NullMask() // which must not reach the rows behind the view
		}
		if got := batchtest.JSON(&view); !slices.Equal(got, want[from:to]) || !slices.Equal(batchtest.JSON(whole), want) {
			t.Fatalf("the view has %v, and the whole %v; want %v", got, batchtest.JSON(whole), want)
		}
	})
}
