package operators_test

import (
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/spec"
	"streamer/operators"
	ot "streamer/operators/operatortest"
)

type nowhere struct{}

func (nowhere) Emit(int, *batch.Batch) error               { return nil }
func (nowhere) Reject(*batch.Batch, *batch.Failures) error { return nil }
func (nowhere) Count(string, int)                          {}

func benchmarkStep[T any, P ot.Transformer[T]](b *testing.B, name, yaml string) {
	b.Run(name, func(b *testing.B) {
		in := batch.New(batchtest.Ports(b, "id bigint, quantity bigint, status string"))
		for i := range int64(batch.Size) {
			in.Columns[0].Ints, in.Columns[1].Ints = append(in.Columns[0].Ints, i), append(in.Columns[1].Ints, i*i%97)
			in.Columns[2].AppendString("SHIPPED")
			in.Meta = append(in.Meta, batch.Meta{})
		}
		config := P(new(T))
		if err := spec.Decode("step.yaml", []byte(yaml), config, nil); err != nil {
			b.Fatal(err)
		}
		out, err := config.Plan(ot.Planner(), operators.Stream{Ports: in.Ports})
		if err != nil {
			b.Fatal(err)
		}
		operator, err := out.From.New(&operators.Runtime{})
		b.ReportAllocs()
		for err == nil && b.Loop() {
			err = operator.Process(in, nowhere{})
		}
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*in.Len()), "ns/row")
	})
}

func BenchmarkRowByRow(b *testing.B) {
	benchmarkStep[operators.Expression](b, "expression", "ports: {more: quantity + id}")
	benchmarkStep[operators.Filter](b, "filter all", "quantity >= 0")
	benchmarkStep[operators.Filter](b, "filter half", "quantity > 48")
	benchmarkStep[operators.UpdateStrategy](b, "update strategy", "IIF(quantity = 0, DD_DELETE, DD_UPDATE)")
	benchmarkStep[operators.Unpivot](b, "unpivot", "ports: [id, quantity]")
	benchmarkStep[operators.Script](b, "script", transforming("more: bigint", `return {"more": row["quantity"] + row["id"]}`))
}
