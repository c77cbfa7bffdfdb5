package schemas_test

import (
	"maps"
	"math/rand/v2"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/schemas"
)

// A phase is some records, each drawn from a list.
type phase struct {
	records int
	from    []string
}

func driftOf(t *testing.T, seed uint64, phases ...phase) map[string]int {
	ports := batchtest.Ports(t, "id bigint, amount bigint, to.city string")
	random, rows, counts := rand.New(rand.NewPCG(seed, 1)), batch.New(ports), map[string]int{}
	d := schemas.NewJSONRecords(schemas.NewJSONDecoder(ports, schemas.TextOptions{}), schemas.TextOptions{}, schemas.NewDrift(ports))
	for _, p := range phases {
		for range p.records {
			rows.Reset()
			_ = d.Decode(t.Context(), []byte(p.from[random.IntN(len(p.from))]), rows.Columns)
			for outcome, n := range d.Drift().TakeCounts() {
				counts[outcome] += n
			}
		}
	}
	return counts
}

const withAmount, withTotal, withNeither = `{"id":1,"amount":2,"x":0}`, `{"id":1,"total":2,"x":0}`, `{"id":1,"x":0}`

func TestARenamedFieldIsNoticed(t *testing.T) {
	only := func(records int, from ...string) phase { return phase{records, from} }
	for name, c := range map[string]struct {
		phases []phase
		want   map[string]int // 0 is any number
	}{
		"at once":  {[]phase{only(20, withAmount), only(50, withTotal)}, map[string]int{"missing.amount": 50, "appeared.total": 50}},
		"in turns": {[]phase{only(200, withAmount), only(200, withAmount, withTotal)}, map[string]int{"missing.amount": 0, "appeared.total": 0}},
		"optional": {[]phase{only(500, withAmount, withNeither), only(500, withTotal, withNeither)},
			map[string]int{"missing.amount": 0, "appeared.total": 0}},
		"nested": {[]phase{only(20, `{"to":{"city":"a"}}`), only(20, `{"to":{"town":"a"}}`)},
			map[string]int{"missing.to.city": 20, "appeared.to.town": 20}},
		"in an envelope": {[]phase{only(20, withAmount), only(20, `{"schema":{"type":"struct"},"payload":`+withTotal+`}`)},
			map[string]int{"missing.amount": 20, "appeared.total": 20}},
		"dropped": {[]phase{only(1000, withAmount), only(1500, withNeither)}, map[string]int{"missing.amount": 1500}},
	} {
		if got := driftOf(t, 1, c.phases...); !maps.EqualFunc(got, c.want, func(got, want int) bool { return want == 0 || got == want }) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOptionalFieldsAreNoDrift(t *testing.T) {
	rarely := func(rare, usual string) []string {
		from := []string{rare}
		for range 100 {
			from = append(from, usual)
		}
		return from
	}
	for name, phases := range map[string][]phase{
		"sometimes absent":      {{3000, []string{withAmount, withNeither}}},
		"absent for a while":    {{500, []string{withAmount}}, {3000, []string{withNeither}}},
		"two kinds of event":    {{3000, []string{withAmount, withTotal}}},
		"a rare kind of event":  {{5000, rarely(withTotal, withAmount)}},
		"a rare port":           {{3000, rarely(withAmount, withNeither)}, {300, rarely(`{"id":1,"amount":2,"total":2}`, withTotal)}},
		"a new field beside it": {{500, []string{withAmount, withNeither}}, {3000, []string{`{"id":1,"amount":2,"total":2}`, withTotal}}},
		"a new field without":   {{500, []string{withAmount, withNeither}}, {3000, []string{withAmount, withTotal}}},
		"bad records":           {{500, []string{withAmount}}, {500, []string{`{"total":`}}},
	} {
		for seed := range uint64(10) {
			if got := driftOf(t, seed, phases...); len(got) > 0 {
				t.Errorf("%s, seed %d: got %v", name, seed, got)
			}
		}
	}
}

func TestARenamedAvroFieldIsNoticed(t *testing.T) {
	r := newRegistry(t)
	before := record(`id:"int"`, `amount:["null","int"]`)
	reader := must(schemas.AvroReaderFromFile([]byte(before)))
	d, rows := reader.NewDecoder(r.Registry, reader.Ports()), batch.New(reader.Ports())
	for _, id := range []int32{r.add("s", before), r.add("s", record(`id:"int"`, `total:["null","int"]`))} {
		for range 20 {
			_ = must(0, d.Decode(t.Context(), frame(id, 1, 1, 5), rows.Columns))
		}
	}
	wantPrefix(t, schemas.DescribeDrift(d.(schemas.Watched).Drift().TakeCounts()),
		`the port "amount" went missing from 20 records, the field "total" appeared in 20;`)
}
