package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortedFollowsModel(t *testing.T) {
	type name struct {
		group string
		lane  int
	}
	layout := Layout{Lanes: 2, Counted: true}
	random, store, log := rand.New(rand.NewPCG(3, 4)), NewStore(), &journal{}
	sorted, model := store.Sorted("n", "", layout), map[name]map[string]int64{}
	for step := range 20_000 {
		n := name{fmt.Sprint(random.IntN(12)), random.IntN(2)}
		if model[n] == nil {
			model[n] = map[string]int64{}
		}
		counts, item := model[n], fmt.Sprint(random.IntN(1+60*(len(n.group)-1)))
		delta := int64(1 + random.IntN(3))
		if counts[item] > 0 && random.IntN(2) == 0 {
			delta = -min(delta, counts[item])
		}
		if counts[item] += delta; sorted.Open([]byte(n.group)).Lane(n.lane).Add([]byte(item), delta) != counts[item] {
			t.Fatalf("step %d: wrong count", step)
		}
		if r := sorted.Find([]byte(n.group)).Lane(n.lane).Find([]byte(item)); r != 0 && random.IntN(10) == 0 {
			sorted.DeleteAll([]Ref{r})
			counts[item] = 0
		}
		maps.DeleteFunc(counts, func(_ string, count int64) bool { return count == 0 })
		if step%1000 == 0 {
			log.commit(store)
			store = log.restore(t, log.spare)
			sorted = store.Sorted("n", "", layout)
		}
		checkSet(t, sorted, sorted.Find([]byte(n.group)).Lane(n.lane), counts, item)
	}
	sorted.DeleteAll(sorted.Due(nil, 0, func(Ref) int64 { return 0 }))
	if sorted.ItemBytes() != 0 || sorted.groups.Len() != 0 {
		t.Errorf("%d bytes of items and %d groups are left", sorted.ItemBytes(), sorted.groups.Len())
	}
}

func checkSet(t *testing.T, sorted *Sorted, set Set, counts map[string]int64, probe string) {
	t.Helper()
	items, refs := slices.Sorted(maps.Keys(counts)), slices.Collect(set.All())
	if len(refs) != len(items) {
		t.Fatalf("%d items, want %d", len(refs), len(items))
	}
	var total int64
	for i, r := range refs {
		if string(sorted.Item(r)) != items[i] || set.Select(total) != r || set.Select(total+counts[items[i]]-1) != r {
			t.Fatalf("item %s is out of place", items[i])
		}
		total += counts[items[i]]
	}
	at := func(i int) Ref {
		if i < 0 || i >= len(refs) {
			return 0
		}
		return refs[i]
	}
	place, present := slices.BinarySearch(items, probe)
	want := [3]Ref{at(place - 1), 0, at(place)}
	if present {
		want = [3]Ref{at(place - 1), at(place), at(place + 1)}
	}
	if below, found, above := set.Around([]byte(probe)); [3]Ref{below, found, above} != want {
		t.Fatalf("wrong neighbours of %s", probe)
	}
	if set.Total() != total || set.First() != at(0) || set.Last() != at(len(refs)-1) ||
		!slices.Equal(slices.Collect(set.From([]byte(probe))), refs[place:]) {
		t.Fatal("wrong total, ends or range")
	}
}
