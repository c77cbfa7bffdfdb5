package schemas_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/linkedin/goavro/v2"

	"streamer/internal/batch"
	"streamer/schemas"
)

// BenchmarkOrders reads and writes an order of 11 fields, about 80 bytes as Avro, with values that vary,
// by our own code and by goavro.
func BenchmarkOrders(b *testing.B) {
	r := newRegistry(b)
	avsc := record(`order_id:"long"`, `customer_id:"long"`, `product_id:"int"`, `quantity:"int"`, "unit_price:"+decimal(12, 2),
		`status:"string"`, `country:"string"`, `city:"string"`, `email:"string"`,
		`note:["null","string"]`, "ordered_at:"+logical("long", "timestamp-millis"))
	id, reader := r.add("orders", avsc), must(schemas.AvroReaderFromFile([]byte(avsc)))
	ports, random := reader.Ports(), rand.New(rand.NewPCG(1, 2))
	rows, pick := batch.New(ports), func(texts ...string) string { return texts[random.IntN(len(texts))] }
	decoders := map[string]schemas.Decoder{"avro": reader.NewDecoder(r.Registry, ports), "json": schemas.NewJSONDecoder(ports, schemas.TextOptions{})}
	records := map[string][][]byte{}
	for i := range batch.Size {
		customer, note := random.IntN(1e6), pick("null", "null", "null", `"leave at the door"`)
		text := fmt.Appendf(nil,
			`{"order_id":%d,"customer_id":%d,"product_id":%d,"quantity":%d,"unit_price":%.2f,"status":%q,"country":%q,"city":%q,"email":"customer%[2]d@example.com","note":%[9]s,"ordered_at":%d}`,
			5_000_000+i, customer, random.IntN(1e4), 1+random.IntN(9), random.Float64()*500, pick("NEW", "SHIPPED", "CANCELLED"),
			pick(" de ", "us"), pick("Berlin", "San Francisco", "Oslo"), note, 1_767_225_600_000+i)
		records["json"] = append(records["json"], text)
		_ = must(0, decoders["json"].Decode(b.Context(), text, rows.Columns))
	}
	encoder := must(must(schemas.AvroWriterFromFile([]byte(avsc))).NewEncoder(id, ports))
	for i := range batch.Size {
		records["avro"] = append(records["avro"], must(encoder.Encode(nil, rows, i)))
	}

	for _, format := range []string{"avro", "json"} {
		b.Run("decode "+format, func(b *testing.B) {
			b.ReportAllocs()
			ctx, decoder, values, into := b.Context(), decoders[format], records[format], batch.New(ports)
			for i := 0; b.Loop(); i++ {
				if i%batch.Size == 0 {
					into.Reset()
				}
				if err := decoder.Decode(ctx, values[i%batch.Size], into.Columns); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	// goavro only makes and takes its maps here: moving their values to and from columns would come on top.
	codec, natives := must(goavro.NewCodec(avsc)), make([]any, batch.Size)
	decode := func(i int) any {
		native, _, err := codec.NativeFromBinary(schemas.Unframed(records["avro"][i]))
		return must(native, err)
	}
	for i := range natives {
		natives[i] = decode(i)
	}
	b.Run("decode goavro", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			decode(i % batch.Size)
		}
	})
	b.Run("encode goavro", func(b *testing.B) {
		b.ReportAllocs()
		var data []byte
		for i := 0; b.Loop(); i++ {
			data = must(codec.BinaryFromNative(data[:0], natives[i%batch.Size]))
		}
	})
	b.Run("encode avro", func(b *testing.B) {
		b.ReportAllocs()
		var data []byte
		for i := 0; b.Loop(); i++ {
			data = must(encoder.Encode(data[:0], rows, i%batch.Size))
		}
	})
}
