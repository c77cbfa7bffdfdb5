package tester

import (
	"math/rand/v2"
	"slices"
	"testing"

	"streamer/internal/batch"
)

// However few ports the patterns name, and in whichever order they stand, each finds a row of its own.
func TestPatternsTakenFromRowsAllPair(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	ports := batch.Schema{{Name: "a", Type: batch.Of(batch.Integer)},
		{Name: "b", Type: batch.Of(batch.Integer)}, {Name: "c", Type: batch.Of(batch.Integer)}}
	for round := range 500 {
		rows := batch.New(ports)
		var patterns []pattern
		for row := range 1 + random.IntN(12) {
			var p pattern
			for i, column := range rows.Columns {
				if column.Ints = append(column.Ints, random.Int64N(2)); random.IntN(2) == 0 {
					value := batch.NewColumn(column.Type)
					value.AppendRow(column, row)
					p.ports, p.values = append(p.ports, i), append(p.values, value)
				}
			}
			rows.Meta, patterns = append(rows.Meta, batch.Meta{}), slices.Insert(patterns, random.IntN(row+1), p)
		}
		if differences := compare(patterns, rows, false); len(differences) > 0 {
			t.Fatalf("round %d: %v", round, differences)
		}
		if fewer, more := compare(patterns[1:], rows, false), compare(append(patterns, patterns[0]), rows, false); len(fewer) != 1 || len(more) != 1 {
			t.Fatalf("round %d: a pattern too few gave %v, and one too many %v", round, fewer, more)
		}
	}
}
