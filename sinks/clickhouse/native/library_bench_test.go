package native

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	chproto "github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/ClickHouse/clickhouse-go/v2/lib/proto"
	"github.com/shopspring/decimal"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/clickhouse"
)

// BenchmarkBlock turns the same batch of orders into the same Native block, by our encoders and by clickhouse-go's.
// Ours also checks each value's range, and packs and unpacks the frames that the outbox keeps.
func BenchmarkBlock(b *testing.B) {
	ports := batchtest.Ports(b, `order_id bigint not null, quantity integer not null, total decimal(18,2) not null,
		status string not null, email string not null, note string, ordered_at timestamp not null`)
	random, texts := rand.New(rand.NewPCG(1, 2)), make([]string, batch.Size)
	for i := range texts {
		texts[i] = fmt.Sprintf(`{"order_id":%d,"quantity":%d,"total":%d.25,"status":%q,"email":"customer%d@example.com","note":%s,`+
			`"ordered_at":"2026-01-01T00:00:%02d.%03dZ"}`, i, 1+random.IntN(9), random.IntN(9000), []string{"NEW", "PAID", "SHIPPED"}[random.IntN(3)],
			random.IntN(100_000), []string{"null", "null", `"leave at the door"`}[random.IntN(3)], i/1000, i%1000)
	}
	rows := batchtest.Rows(b, ports, texts...)
	makers := []func() []byte{ourBlocks(b, rows), driverBlocks(b, rows)}
	if !bytes.Equal(makers[0](), makers[1]()) {
		b.Fatal("the blocks differ")
	}
	for i, name := range []string{"ours", "clickhouse-go"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				makers[i]()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows.Len()), "ns/row")
		})
	}
}

func ourBlocks(b *testing.B, rows *batch.Batch) func() []byte {
	var encoders []*Encoder
	var columns []Column
	for _, port := range rows.Ports {
		declared := clickhouse.TypeOf(port.Type)
		e := NewEncoder(port.Type, clickhouse.ParseType(declared), Options{})
		encoders, columns = append(encoders, e), append(columns, Column{port.Name, declared, len(e.Streams())})
	}
	all := batch.Sequence(nil, rows.Len())
	var failures batch.Failures
	var frames []byte
	var block bytes.Buffer
	return func() []byte {
		frames = frames[:0]
		number := 0
		for i, e := range encoders {
			e.Fit(rows.Columns[i], &failures)
			e.Encode(all)
			for _, stream := range e.Streams() {
				frames, number = stream.Flush(frames, number), number+1
			}
		}
		reader, err := NewReader(columns, rows.Len(), frames)
		if block.Reset(); err == nil {
			_, err = io.Copy(&block, reader)
		}
		if err != nil {
			b.Fatal(err)
		}
		return block.Bytes()
	}
}

// driverBlocks appends a column at a time, which is the driver's fastest way.
func driverBlocks(b *testing.B, rows *batch.Batch) func() []byte {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	block := proto.NewBlock()
	for _, port := range rows.Ports {
		check(block.AddColumn(port.Name, column.Type(clickhouse.TypeOf(port.Type))))
	}
	var buffer chproto.Buffer
	return func() []byte {
		block.Reset()
		buffer.Reset()
		for i, c := range rows.Columns {
			_, err := block.Columns[i].Append(driverValues(c))
			check(err)
		}
		check(block.Encode(&buffer, 0))
		return buffer.Buf
	}
}

func driverValues(c *batch.Column) any {
	switch t := c.Type; {
	case t.Kind == batch.Integer:
		return valuesOf(c, func(row int) int32 { return int32(c.Ints[row]) })
	case t.Kind == batch.Decimal:
		return valuesOf(c, func(row int) decimal.Decimal { return decimal.New(c.Ints[row], int32(-t.Scale)) })
	case t.Kind == batch.Timestamp:
		return valuesOf(c, func(row int) time.Time { return time.UnixMicro(c.Ints[row]) })
	case t.Kind == batch.String && t.NotNull:
		return valuesOf(c, func(row int) string { return string(c.Bytes(row)) })
	case t.Kind == batch.String:
		return valuesOf(c, func(row int) *string {
			if c.IsNull(row) {
				return nil
			}
			return new(string(c.Bytes(row)))
		})
	}
	return c.Ints
}

func valuesOf[T any](c *batch.Column, value func(row int) T) []T {
	values := make([]T, c.Len())
	for row := range values {
		values[row] = value(row)
	}
	return values
}
