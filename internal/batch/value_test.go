package batch_test

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func TestValuesRoundTrip(t *testing.T) {
	batchtest.Check(t, func(t *rapid.T) {
		b := batchtest.DrawBatch(t, batchtest.DrawPorts(t), 10)
		back := batch.New(b.Ports)
		back.Meta = b.Meta
		for row := range b.Len() {
			stored := batch.AppendValues(nil, b.Columns, row)
			if rest, err := batch.ReadValues(append(stored, 7), back.Columns); err != nil || string(rest) != "\x07" {
				t.Fatalf("%v, with %v left", err, rest)
			}
			if _, err := batch.ReadValues(stored[:len(stored)-1], batch.New(b.Ports).Columns); !errors.Is(err, batch.ErrCorrupt) {
				t.Fatalf("a short value gives %v", err)
			}
		}
		sameRows(t, back, batchtest.JSON(b))
	})
}

func sameRows(t batchtest.T, b *batch.Batch, want []string) {
	t.Helper()
	if got := batchtest.JSON(b); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestBytesHashAndOrderAgreeOnEquality(t *testing.T) {
	batchtest.Check(t, func(t *rapid.T) {
		c := batchtest.DrawColumn(t, batchtest.DrawType(t), 12)
		hashes := batch.Hash(nil, []*batch.Column{c}, c.Len())
		for i := range c.Len() {
			for j := range c.Len() {
				order, same := batch.Compare(c, i, c, j), bytes.Equal(c.AppendValue(nil, i), c.AppendValue(nil, j))
				if same != (order == 0) || same != (hashes[i] == hashes[j]) || order != -batch.Compare(c, j, c, i) {
					t.Fatalf("rows %d and %d of %s: order %d, same bytes %v, hashes %x", i, j, batchtest.Values(c), order, same, hashes)
				}
			}
		}
	})
}

func TestCompare(t *testing.T) {
	for of, ascending := range map[string]string{
		"double":         `null|"-Infinity"|-1|0|"Infinity"|"NaN"`,
		"decimal(38,0)":  "null|-1e30|-1|1|1e19",
		"string":         `null|""|"B"|"a"|"é"`,
		"uuid":           `"00000000000000000000000000000001"|"7f000000000000000000000000000000"|"80000000000000000000000000000000"`,
		"array<integer>": "null|[]|[null]|[1]|[1,1]|[2]",
	} {
		c := batchtest.Column(t, batchtest.Type(t, of), strings.Split(ascending, "|")...)
		for row := 1; row < c.Len(); row++ {
			if batch.Compare(c, row-1, c, row) != -1 {
				t.Errorf("%s: row %d is out of order", ascending, row)
			}
		}
	}
}

func TestEqualNumbersAreOneKey(t *testing.T) {
	doubles := func(f float64) *batch.Column {
		return &batch.Column{Type: batch.Of(batch.Double), Floats: []float64{f}}
	}
	for _, pair := range [][2]*batch.Column{
		{doubles(0), doubles(math.Copysign(0, -1))},
		{doubles(math.NaN()), doubles(-math.NaN())},
		{batchtest.Column(t, batch.Of(batch.Integer), "-7"), batchtest.Column(t, batch.Of(batch.Bigint), "-7", "null")},
		{batchtest.Column(t, batch.DecimalOf(5, 1), "-7"), batchtest.Column(t, batch.DecimalOf(30, 1), "-7")},
	} {
		if !bytes.Equal(pair[0].AppendValue(nil, 0), pair[1].AppendValue(nil, 0)) ||
			batch.Hash(nil, pair[:1], 1)[0] != batch.Hash(nil, pair[1:], 1)[0] {
			t.Errorf("%s and %s differ as keys", batchtest.Values(pair[0]), batchtest.Values(pair[1]))
		}
	}
}

func sampleBatch(t batchtest.T) *batch.Batch {
	return batchtest.Rows(t, batchtest.Ports(t, "i bigint, w decimal(38,0), f double, s string, m map<array<string>>"),
		`{"i":-300,"w":1e30,"f":1.5,"s":"é","m":{"k":["a",null]}}`, `{}`)
}

// Deployed state depends on these bytes and hashes.
func TestStoredFormsNeverChange(t *testing.T) {
	b := sampleBatch(t)
	if got, want := batch.Hash(nil, b.Columns, 2), []uint64{0x712cbac2e69e388a, 0x2217c0a3640f61fb}; !slices.Equal(got, want) {
		t.Errorf("hashes are %#v, want %#v", got, want)
	}
	if got, want := string(batch.AppendValues(nil, b.Columns, 0)),
		"\x03W\x02\x11\x00\x00\x00@\xea\xedtF\xd0\x9c,\x9f\f\x00\x00\x00\x03?\xf8\x03é\x02\x02k\x03\x02a\x00"; got != want {
		t.Errorf("bytes are %+q, want %+q", got, want)
	}
}

func FuzzReadValue(f *testing.F) {
	b := sampleBatch(f)
	f.Add(batch.AppendValues(nil, b.Columns, 0))
	f.Fuzz(func(t *testing.T, stored []byte) {
		for _, c := range batch.New(b.Ports).Columns {
			rest, err := c.ReadValue(stored)
			if values := batchtest.Values(c); (len(values) == 1) != (err == nil) {
				t.Fatalf("%s with the error %v", values, err)
			}
			stored = rest
		}
	})
}
