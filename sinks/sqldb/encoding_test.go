package sqldb

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"streamer/internal/batch"
)

func TestNumericsAreWhatTheDriverReads(t *testing.T) {
	random, types := rand.New(rand.NewPCG(1, 2)), pgtype.NewMap()
	for range 5000 {
		value, scale := batch.Int128{Hi: random.Int64(), Lo: random.Uint64()}, random.IntN(batch.MaxPrecision+1)
		if _, value = value.QuoRem(batch.Pow10(random.IntN(batch.MaxPrecision + 1))); random.IntN(2) == 0 {
			value = value.Neg()
		}
		var read pgtype.Numeric
		if err := types.Scan(pgtype.NumericOID, pgtype.BinaryFormatCode, appendNumeric(nil, value, scale)[4:], &read); err != nil {
			t.Fatal(err)
		}
		power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(int(read.Exp)+scale)), nil)
		if got := power.Mul(power, read.Int); got.Cmp(value.Big()) != 0 {
			t.Fatalf("%s at scale %d is read as %s", value.Big(), scale, got)
		}
	}
}

func FuzzOpenBlock(f *testing.F) {
	rows := batch.New(batch.Schema{{Name: "a", Type: batch.Of(batch.String)}})
	rows.Columns[0].AppendString("text")
	rows.Meta = make([]batch.Meta, 1)
	whole := sealBlock(blockHeader{Rows: 1, Layout: &layout{Ports: rows.Ports}}, rows.Encode(nil)).Seal()
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add(whole[:20])
	f.Fuzz(func(t *testing.T, sealed []byte) {
		b, err := openBlock(sealed)
		if b != nil {
			_, err = b.decode()
		}
		if intact := string(sealed) == string(whole); intact && (b == nil || err != nil) {
			t.Errorf("a whole block gave %v", err)
		}
	})
}
