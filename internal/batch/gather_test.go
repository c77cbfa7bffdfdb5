package batch_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func drawRows(t *rapid.T, n int) []int32 {
	if n == 0 {
		return nil
	}
	return rapid.SliceOfN(rapid.Int32Range(0, int32(n-1)), 0, 12).Draw(t, "picked")
}

func TestGatherAndAppendCopyTheRightRows(t *testing.T) {
	batchtest.Check(t, func(t *rapid.T) {
		ports := batchtest.DrawPorts(t)
		b := batch.New(ports)
		var want []string
		for range 8 {
			src := batchtest.DrawBatch(t, ports, 6)
			before, rows := batchtest.JSON(src), drawRows(t, src.Len())
			switch rapid.IntRange(0, 3).Draw(t, "action") {
			case 0:
				b.Gather(src, rows)
				want = nil
			case 1:
				b.AppendRows(src, rows)
			case 2:
				for _, row := range rows {
					for i, c := range b.Columns {
						c.AppendRow(src.Columns[i], int(row))
					}
					b.Meta = append(b.Meta, src.Meta[row])
				}
			default:
				n := len(want) / 2
				for _, c := range b.Columns {
					c.Truncate(n)
				}
				b.Meta, want, rows = b.Meta[:n], want[:n], nil
			}
			for _, row := range rows {
				want = append(want, before[row])
			}
			sameRows(t, b, want)
			sameRows(t, src, before)
		}
	})
}

func TestBorrowedTextIsNeverWritten(t *testing.T) {
	data := []byte("abcdef")
	c := batch.NewColumn(batch.Of(batch.String))
	c.Borrow(data[:3])
	c.EndBytes(0)
	c.AppendString("xyz")
	got := batchtest.Values(c)
	c.Reset()
	c.AppendString("123")
	if string(data) != "abcdef" || !slices.Equal(got, []string{`"abc"`, `"xyz"`}) {
		t.Errorf("the lender holds %q, and the column held %s", data, got)
	}
}

func TestFailuresKeepTheFirstErrorOfEachRow(t *testing.T) {
	var failures batch.Failures
	failures.Add(3, batch.CodeNull, "first")
	failures.Add(1, batch.CodeLate, "other")
	failures.Add(3, batch.CodeUser, "second")
	if list := failures.List(); len(list) != 2 || list[1].Message != "first" || !slices.Equal(failures.Survivors(nil, 5), []int32{0, 2, 4}) {
		t.Errorf("got %v", list)
	}
	failures.Reset()
	failures.Add(4, batch.CodeNull, "next batch")
	if failures.Has(3) {
		t.Error("a failure outlived Reset")
	}
}
