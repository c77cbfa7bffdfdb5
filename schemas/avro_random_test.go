package schemas_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"streamer/internal/batch"
	"streamer/schemas"
)

// A generator draws schemas, each with a function that draws its values as goavro takes them.
type generator struct {
	*rand.Rand
	names int
}

type drawn struct {
	schema any
	value  func() any
}

func (g *generator) name() string {
	g.names++
	return fmt.Sprint("n", g.names)
}

func (g *generator) text() string {
	letters := []rune("abc \"\\\né世😀")
	text := make([]rune, g.IntN(1+g.IntN(40)))
	alphabet := 1 + g.IntN(len(letters))
	for i := range text {
		text[i] = letters[g.IntN(alphabet)]
	}
	return string(text)
}

func (g *generator) long() int64 { return int64(g.Uint64()) >> g.IntN(64) }

func (g *generator) scalar() drawn {
	logical := func(base, name string) object { return object{"type": base, "logicalType": name} }
	precision := 1 + g.IntN(38)
	scale := g.IntN(precision + 1)
	choices := []drawn{
		{"boolean", func() any { return g.IntN(2) == 0 }},
		{"int", func() any { return int32(g.long()) }},
		{"long", func() any { return g.long() }},
		{"float", func() any { return float32(g.NormFloat64()) }},
		{"double", func() any { return g.NormFloat64() * 1e9 }},
		{"string", func() any { return g.text() }},
		{"bytes", func() any { return append([]byte(g.text()), 0xff) }},
		{object{"type": "enum", "name": g.name(), "symbols": []any{"A", "B"}}, func() any { return string(rune('A' + g.IntN(2))) }},
		{object{"type": "fixed", "name": g.name(), "size": 3}, func() any { return []byte{byte(g.Uint32()), 0, 0x80} }},
		{logical("int", "date"), func() any { return time.Unix(86400*(g.Int64N(100_000)-50_000), 0) }},
		{logical("int", "time-millis"), func() any { return time.Duration(g.IntN(86_400_000)) * time.Millisecond }},
		{logical("long", "time-micros"), func() any { return time.Duration(g.Int64N(86_400_000_000)) * time.Microsecond }},
		{logical("long", "timestamp-millis"), func() any { return time.UnixMilli(g.long() % 9e12) }},
		{logical("long", "timestamp-micros"), func() any { return time.UnixMicro(g.long() % 9e15) }},
		{logical("string", "uuid"), func() any { return fmt.Sprintf("%08x-e89b-12d3-a456-426614174000", g.Uint32()) }},
		{object{"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}, func() any {
			unscaled := new(big.Int).Mul(big.NewInt(g.long()), big.NewInt(g.long()))
			return new(big.Rat).SetFrac(unscaled.Rem(unscaled, batch.Pow10(precision).Big()), batch.Pow10(scale).Big())
		}},
	}
	return choices[g.IntN(len(choices))]
}

func (g *generator) record(depth int) drawn {
	var fields []any
	var values []func() any
	for i := range 1 + g.IntN(5) {
		f := g.any(depth + 1)
		fields, values = append(fields, object{"name": fmt.Sprint("f", i), "type": f.schema}), append(values, f.value)
	}
	return drawn{object{"type": "record", "name": g.name(), "fields": fields}, func() any {
		record := object{}
		for i, value := range values {
			record[fmt.Sprint("f", i)] = value()
		}
		return record
	}}
}

func (g *generator) single(depth int) drawn {
	switch n := g.IntN(3 + 3*depth); n {
	case 0:
		return g.record(depth)
	case 1, 2:
		item, isMap := g.any(depth+1), n == 2
		schema := object{"type": "array", "items": item.schema}
		if isMap {
			schema = object{"type": "map", "values": item.schema}
		}
		return drawn{schema, func() any {
			items, entries := []any{}, object{}
			for range g.IntN(4) {
				items, entries[g.text()] = append(items, item.value()), item.value()
			}
			if isMap {
				return entries
			}
			return items
		}}
	}
	return g.scalar()
}

func (g *generator) any(depth int) drawn {
	branches := []drawn{g.single(depth)}
	null := drawn{"null", nil}
	switch g.IntN(7) {
	case 0, 1:
		branches = slices.Insert(branches, g.IntN(2), null)
	case 2:
		branches = []drawn{{"boolean", func() any { return true }}, null, g.record(depth + 1), {"string", func() any { return g.text() }}}
	default:
		return branches[0]
	}
	var union []any
	for _, b := range branches {
		union = append(union, b.schema)
	}
	return drawn{union, func() any {
		b := branches[g.IntN(len(branches))]
		if b.value == nil {
			return nil
		}
		return goavro.Union(branchName(oracle{}.resolve(b.schema)), b.value())
	}}
}

// What goavro writes is read into all ports and into some, and what is written from them goavro reads.
func TestAvroAgreesWithGoavro(t *testing.T) {
	r := newRegistry(t)
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			g := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
			record := g.record(0)
			avsc := must(json.Marshal(record.schema))
			codec, id, o := must(goavro.NewCodec(string(avsc))), r.add(fmt.Sprint(seed), string(avsc)), newOracle(record.schema)
			reader := must(schemas.AvroReaderFromFile(avsc))
			all := batch.New(reader.Ports())
			some := batch.New(slices.DeleteFunc(reader.Ports(), func(batch.Port) bool { return g.IntN(2) == 0 }))
			decoders := map[*batch.Batch]schemas.Decoder{all: reader.NewDecoder(r.Registry, all.Ports),
				some: reader.NewDecoder(r.Registry, some.Ports)}
			encoder := must(must(schemas.AvroWriterFromFile(avsc)).NewEncoder(id, all.Ports))
			for row := range 10 {
				value := record.value()
				data := must(codec.BinaryFromNative(frame(id), value))
				for b, decoder := range decoders {
					if err := decoder.Decode(t.Context(), data[:len(data)-1], b.Columns); err == nil {
						t.Fatalf("a record without its last byte was read: %s", avsc)
					}
					if err := decoder.Decode(t.Context(), data, b.Columns); err != nil {
						t.Fatalf("%v: %s", err, avsc)
					}
					checkRow(t, b, row, o.want(record.schema, value, inPorts))
				}
				again, rest, err := codec.NativeFromBinary(must(encoder.Encode(nil, all, row))[len(frame(id)):])
				if err != nil || len(rest) > 0 {
					t.Fatalf("goavro left %d bytes: %v", len(rest), err)
				}
				checkRow(t, all, row, o.want(record.schema, again, inPorts))
			}
		})
	}
}
