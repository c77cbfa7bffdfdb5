package state

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
)

// journal is the engine's half of the log: it keeps chunks, and trims them as Compaction allows.
type journal struct {
	chunks       [][]byte
	began, spare int // chunks before the last Began; chunks that a restore may skip
	compactions  int
}

func (j *journal) commit(s *Store) {
	start := len(j.chunks)
	compaction := s.Log(func(chunk []byte) { j.chunks = append(j.chunks, bytes.Clone(chunk)) })
	if compaction.Began {
		j.began = start
	}
	if compaction.Ended {
		j.spare = j.began
		j.compactions++
	}
}

// restore trims some of the needless chunks, and reads the rest.
func (j *journal) restore(t testing.TB, trim int) *Store {
	t.Helper()
	j.chunks, j.began, j.spare = j.chunks[trim:], j.began-trim, j.spare-trim
	s := NewStore()
	for _, chunk := range j.chunks {
		if err := s.Apply(chunk); err != nil {
			t.Fatal(err)
		}
	}
	if s.Dirty() {
		t.Fatal("a restored store has changes")
	}
	return s
}

func contents(t *Table) map[string]string {
	all := map[string]string{}
	for r := range t.All() {
		all[string(t.Key(r))] = string(t.Value(r))
	}
	return all
}

func number(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func TestStoreFollowsModel(t *testing.T) {
	nodes := []string{"a", "b", "c"}
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			store, log := NewStore(), &journal{}
			model := map[string]map[string]string{"a": {}, "b": {}, "c": {}}
			for range 120 {
				for range random.IntN(1500) {
					node := nodes[random.IntN(len(nodes))]
					changeAtRandom(t, random, store.Table(node, ""), model[node])
				}
				switch node := nodes[random.IntN(len(nodes))]; random.IntN(40) {
				case 0:
					store.Keep(func(n, _ string) bool { return n != node })
					clear(model[node])
				case 1:
					store.Table(node, "").Clear()
					clear(model[node])
				}
				log.commit(store)
				if store.Dirty() {
					t.Fatal("changes are left after Log")
				}
				if random.IntN(8) > 0 {
					continue
				}
				store.Table("a", "").Put([]byte("lost in the crash"), nil)
				store = log.restore(t, random.IntN(log.spare+1))
				for _, node := range nodes {
					if table := store.Table(node, ""); !maps.Equal(contents(table), model[node]) || table.Len() != len(model[node]) {
						t.Fatalf("table %s differs from the model after a restore", node)
					}
				}
			}
			if log.compactions == 0 {
				t.Fatal("no compaction ended")
			}
		})
	}
}

func changeAtRandom(t *testing.T, random *rand.Rand, table *Table, model map[string]string) {
	key := fmt.Append(nil, random.IntN(3000))
	r := table.Find(key)
	if want, ok := model[string(key)]; ok != (r != 0) || ok && string(table.Value(r)) != want {
		t.Fatalf("key %s differs from the model", key)
	}
	switch action := random.IntN(4); {
	case action == 0 && r != 0:
		table.Delete(r)
		delete(model, string(key))
	case action == 1 && r != 0 && len(table.Value(r)) > 0:
		table.Edit(r)[0]++
		model[string(key)] = string(table.Value(r))
	default:
		value := bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(1<<random.IntN(13)))
		if random.IntN(200) == 0 {
			value = make([]byte, pageSize-20+random.IntN(20))
		}
		if put := table.Put(key, value); r != 0 && put != r {
			t.Fatalf("key %s has moved", key)
		}
		model[string(key)] = string(value)
	}
}

func TestPassingEntryIsNotLogged(t *testing.T) {
	store, log := NewStore(), &journal{}
	table := store.Table("n", "")
	table.Delete(table.Put([]byte("k"), []byte("v")))
	store.Scratch("n").Put([]byte("k"), []byte("v"))
	if store.Dirty() {
		t.Error("the store reports changes")
	}
	if log.commit(store); len(log.chunks) != 0 {
		t.Errorf("logged %d chunks", len(log.chunks))
	}
}

func TestMemoryAndLogStayBounded(t *testing.T) {
	const keys, valueSize, step = 50_000, 24, 5000
	store, log := NewStore(), &journal{}
	table, random := store.Table("n", ""), rand.NewChaCha8([32]byte{})
	value := make([]byte, valueSize)
	for i := range 12 * keys {
		_, _ = random.Read(value)
		table.Put(number(i), value)
		if i >= keys {
			table.Delete(table.Find(number(i - keys)))
		}
		if i%step != 0 || i < keys {
			continue
		}
		log.commit(store)
		if got, most := store.Bytes(), int64(keys*(2*(8+valueSize)+32)); got > most || got != store.BytesBy(strings.ToUpper)["N"] {
			t.Fatalf("state takes %d bytes, and may take %d", got, most)
		}
		if got, most := len(slices.Concat(log.chunks[log.spare:]...)), 4*keys*(8+valueSize); got > most {
			t.Fatalf("the log takes %d bytes, and may take %d", got, most)
		}
	}
	for _, chunk := range log.chunks {
		if len(chunk) >= 900_000 {
			t.Fatalf("a chunk has %d bytes", len(chunk))
		}
	}
	for r := range table.All() {
		table.Delete(r)
	}
	for range 20 {
		log.commit(store)
	}
	if store.Bytes() > 2*pageSize {
		t.Errorf("an empty table takes %d bytes", store.Bytes())
	}
}

func TestDueFindsEveryDeadline(t *testing.T) {
	random, table := rand.New(rand.NewPCG(1, 2)), NewStore().Scratch("n")
	deadline := func(r Ref) int64 { return int64(binary.BigEndian.Uint64(table.Value(r))) }
	for now := range 200 {
		for range 300 {
			table.Put(number(random.Int()), number(now+random.IntN(40)))
		}
		for _, r := range table.Due(nil, int64(now), deadline) {
			if deadline(r) != int64(now) {
				t.Fatalf("deadline %d came at %d", deadline(r), now)
			}
			table.Delete(r)
		}
		for r := range table.All() {
			if deadline(r) <= int64(now) {
				t.Fatalf("deadline %d was missed at %d", deadline(r), now)
			}
		}
	}
}

func TestApplyRefusesOtherFormats(t *testing.T) {
	if err := NewStore().Apply([]byte{9, 0}); err == nil || !strings.Contains(err.Error(), "format 9") {
		t.Errorf("got %v", err)
	}
}

func FuzzApply(f *testing.F) {
	f.Add([]byte{recordTable, 1, 'n', 0, recordPut, 1, 'k', 1, 'v', recordDelete, 1, 'k', recordDrop, 1, 'n', 0})
	f.Add([]byte{chunkVersion, 0xff, 0xff, 0xff, 0xff, 0x07})
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = NewStore().Apply(data)
		store := NewStore()
		if store.Apply(append([]byte{chunkVersion}, s2.EncodeSnappy(nil, data)...)) == nil && store.Dirty() {
			t.Error("a restored store has changes")
		}
	})
}

func BenchmarkRestoreFiveMillionKeys(b *testing.B) {
	store, log := NewStore(), &journal{}
	table := store.Table("n", "")
	for i := range 5_000_000 {
		table.Put(number(i), make([]byte, 32))
	}
	log.commit(store)
	for b.Loop() {
		store = log.restore(b, 0)
	}
	b.ReportMetric(float64(store.Bytes())/5e6, "bytes/key")
}
