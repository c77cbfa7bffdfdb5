package state

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
	"time"
)

// reopen is a restart: it takes the copy on disk, and the chunks that this lacks.
func (j *journal) reopen(t testing.TB, folder Folder, memory *Memory) *Store {
	t.Helper()
	store, at, damage := folder.Open("s", memory)
	if store == nil {
		t.Fatal("there is no copy:", damage)
	}
	for _, chunk := range j.chunks[at.Offset:] {
		if err := store.Apply(chunk); err != nil {
			t.Fatal(err)
		}
	}
	return store
}

func (j *journal) end() Place { return Place{Offset: int64(len(j.chunks))} }

// fill logs entries of 1 KB that do not compress, numbered from first.
func (j *journal) fill(store *Store, first, count int) {
	table, value := store.Table("n", ""), make([]byte, 1000)
	for i := first; i < first+count; i++ {
		_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8), byte(i >> 16)}).Read(value)
		if table.Put(number(i), value); store.Cool() {
			j.commit(store)
		}
	}
	j.commit(store)
}

func TestSpilledStoreFollowsModel(t *testing.T) {
	t.Parallel()
	random, folder, memory := rand.New(rand.NewPCG(5, 6)), Folder{t.TempDir(), "feed"}, NewMemory(4*pageSize)
	store, log, layout := folder.New("s", memory), &journal{}, Layout{Lanes: 1, Counted: true}
	model, counts := map[string]string{}, map[string]int64{}
	for round := range 30 {
		table, sorted := store.Table("a", ""), store.Sorted("b", "", layout)
		for i := range 400 {
			changeAtRandom(t, random, table, model)
			item, delta := fmt.Sprintf("%0100d", random.IntN(2000)), int64(1)
			if counts[item] > 0 && random.IntN(2) == 0 {
				delta = -counts[item]
			}
			if counts[item] = sorted.Open(nil).Add([]byte(item), delta); counts[item] == 0 {
				delete(counts, item)
			}
			if i%100 == 0 {
				store.Cool()
			}
		}
		switch round {
		case 11:
			table.Clear()
			clear(model)
		case 22:
			store.Keep(func(node, _ string) bool { return node != "b" })
			clear(counts)
		}
		log.commit(store)
		if store.Cool(); memory.Used() > memory.limit {
			t.Fatalf("%d bytes are in memory", memory.Used())
		}
		if round%7 == 0 {
			store.Save(log.end())
		}
		if round%5 != 4 {
			continue
		}
		// A crash, with a snapshot that was never published, and changes that were never logged.
		sum := store.Sum()
		store.Snapshot()
		table.Put([]byte("lost in the crash"), nil)
		store.Cool()
		store.Close()
		if store = log.reopen(t, folder, memory); store.Sum() != sum || store.Dirty() || !maps.Equal(contents(store.Table("a", "")), model) {
			t.Fatalf("round %d: the store differs from the model after a restart", round)
		}
		sorted = store.Sorted("b", "", layout)
		checkSet(t, sorted, sorted.Find(nil), counts, "")
	}
	if store.Close(); memory.Used() != 0 {
		t.Errorf("%d bytes are counted after Close", memory.Used())
	}
}

func TestLoopsAndRestartsReadLittleAtATime(t *testing.T) {
	t.Parallel()
	const keys = 20_000 // enough for an index of several pages
	folder, memory, log := Folder{t.TempDir(), "feed"}, NewMemory(1<<20), &journal{}
	store := folder.New("s", memory)
	log.fill(store, 0, keys)
	check := func(Ref) int64 {
		if memory.Used() > 3*memory.limit/2 {
			t.Fatalf("%d bytes are in memory", memory.Used())
		}
		return 1
	}
	table := store.Table("n", "")
	table.Due(nil, 0, check)
	for r := range table.Each(slices.Collect(table.All())) {
		table.Value(r)[0] = 7 // as for a link, which is not logged
		check(r)
	}
	store.Save(log.end())
	store.Close()

	store = log.reopen(t, folder, memory)
	defer store.Close()
	table = store.Table("n", "")
	if table.Due(nil, 0, check); memory.Used() != 0 {
		t.Errorf("a restart has read %d bytes", memory.Used())
	}
	for i := range keys {
		if r := table.Find(number(i)); r == 0 || table.Value(r)[0] != 7 {
			t.Fatalf("entry %d is lost, or what was written to it", i)
		}
		store.Cool()
	}
}

func TestColdUpdatesMoveLittleAndKeepTheFileSmall(t *testing.T) {
	t.Parallel()
	const keys, updates = 10_000, 60_000
	random, folder, memory, log := rand.New(rand.NewPCG(7, 8)), Folder{t.TempDir(), "feed"}, NewMemory(1<<20), &journal{}
	store := folder.New("s", memory)
	log.fill(store, 0, keys)
	table, d := store.Table("n", ""), store.pager.disk
	counts, before, largest := make([]byte, keys), d.appended, block(0)
	for i := range keys {
		counts[i] = table.Value(table.Find(number(i)))[0]
		store.Cool()
	}
	for i := range updates {
		// Every tenth key never changes, and so would hold on to its segment.
		if key := random.IntN(keys); key%10 != 0 {
			table.Edit(table.Find(number(key)))[0]++
			counts[key]++
		}
		if d.hints = i % 2; store.Cool() {
			log.commit(store)
		}
		if i%2000 == 0 {
			log.commit(store)
			store.Save(log.end())
		}
		largest = max(largest, d.blocks)
	}
	if each := (d.appended - before) / updates; each > 2*usualPiece {
		t.Errorf("an update writes %d bytes", each)
	}
	if size := (largest + 1).offset(); size > 3*store.Bytes() {
		t.Errorf("%d bytes of state take a file of %d", store.Bytes(), size)
	}
	log.commit(store)
	store.Close()
	store = log.reopen(t, folder, memory)
	defer store.Close()
	for name, restored := range map[string]*Store{"the copy": store, "the compacted log": log.restore(t, log.spare)} {
		table := restored.Table("n", "")
		for i, want := range counts {
			if r := table.Find(number(i)); r == 0 || table.Value(r)[0] != want {
				t.Fatalf("%s has lost an update of entry %d", name, i)
			}
			restored.Cool()
		}
	}
}

func TestLostWriteIsFound(t *testing.T) {
	t.Parallel()
	folder, log := Folder{t.TempDir(), "feed"}, &journal{}
	store := folder.New("s", NewMemory(1))
	log.fill(store, 0, 100)
	store.Save(log.end())
	store.Cool()
	// As if each block had been written again, and the disk had kept what it held.
	for number := range store.pager.disk.segments {
		store.pager.disk.segments[number].stamp++
	}
	defer func() {
		if _, ok := recover().(*DamageError); !ok {
			t.Error("an earlier segment has passed for a later one")
		}
		store.Close()
	}()
	store.Table("n", "").Find(number(1))
}

func TestNextLogBytesFollowsCompression(t *testing.T) {
	for _, compressible := range []bool{false, true} {
		store, random, value := NewStore(), rand.NewChaCha8([32]byte{}), make([]byte, 1000)
		for round := range 2 {
			for i := range 1000 {
				if !compressible {
					_, _ = random.Read(value)
				}
				store.Table("n", "").Put(number(1000*round+i), value)
			}
			foreseen, logged := store.NextLogBytes(), int64(0)
			if store.Log(func(chunk []byte) { logged += int64(len(chunk)) }); round > 0 && (foreseen < logged*9/10 || foreseen > logged*11/10) {
				t.Errorf("%d bytes were foreseen, and %d logged", foreseen, logged)
			}
		}
	}
}

func TestFollowerKeepsItsSetsLinked(t *testing.T) {
	owner, follower, log, layout := NewStore(), NewStore(), &journal{}, Layout{Lanes: 1}
	sorted := owner.Sorted("n", "", layout)
	for round := range 3 {
		for i := range 2000 {
			sorted.Open(nil).Insert(number(3*i+round), make([]byte, 600))
		}
		sorted.Delete(sorted.Find(nil).First())
		sorted.Edit(sorted.Find(nil).First())[0] = 9
		log.chunks = nil
		log.commit(owner)
		for _, chunk := range log.chunks {
			if err := follower.Apply(chunk); err != nil {
				t.Fatal(err)
			}
		}
		if round == 0 {
			follower.Adopt(owner.Summary())
		}
	}
	linked := follower.Table("n", "").sorted
	if linked == nil || follower.Sorted("n", "", layout) != linked || follower.Sum() != owner.Sum() {
		t.Fatal("a takeover would have to start again")
	}
	same := func(a, b Ref) bool {
		return bytes.Equal(sorted.Item(a), linked.Item(b)) && bytes.Equal(sorted.Payload(a), linked.Payload(b))
	}
	if !slices.EqualFunc(slices.Collect(sorted.Find(nil).All()), slices.Collect(linked.Find(nil).All()), same) {
		t.Error("the follower has other items")
	}
}

func savedCopy(t *testing.T, folder Folder) (dir string) {
	store, log := folder.New("s", NewMemory(1)), &journal{}
	defer store.Close()
	log.fill(store, 0, 100)
	store.Save(log.end())
	must(t, store.DiskFailure())
	return store.pager.disk.path("")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDamageIsNeverRead(t *testing.T) {
	for _, file := range []string{pagesFile, snapshotFile} {
		for name, spoil := range map[string]func([]byte) []byte{
			"a flipped bit": func(b []byte) []byte { b[len(b)/3] ^= 1; return b },
			"cut short":     func(b []byte) []byte { return b[:len(b)/2] },
			"zeros":         func(b []byte) []byte { return make([]byte, len(b)) },
		} {
			t.Run(file+" "+name, func(t *testing.T) {
				t.Parallel()
				folder := Folder{t.TempDir(), "feed"}
				path := filepath.Join(savedCopy(t, folder), file)
				content, err := os.ReadFile(path)
				must(t, err)
				must(t, os.WriteFile(path, spoil(content), 0o600))
				store, _, damage := folder.Open("s", NewMemory(1))
				if store != nil {
					func() {
						defer func() {
							if cause, ok := recover().(*DamageError); ok {
								damage = cause
							}
						}()
						for i := range 100 {
							store.Table("n", "").Find(number(i))
						}
					}()
					store.Close()
				}
				if left := folder.copies(); damage == nil || len(left) > 0 {
					t.Errorf("the damage is %v, and %v is left", damage, left)
				}
			})
		}
	}
}

func TestFailingDiskLosesNothing(t *testing.T) {
	t.Parallel()
	folder, memory, log := Folder{t.TempDir(), "feed"}, NewMemory(1), &journal{}
	store := folder.New("s", memory)
	defer store.Close()
	log.fill(store, 0, 100)
	store.Save(log.end())
	d := store.pager.disk
	d.pending.writing.Wait()
	writable := d.file
	full, err := os.Open(writable.Name())
	must(t, err)
	defer full.Close()

	d.file = full
	log.fill(store, 50, 500)
	if store.Cool(); d.failure == nil || memory.Used() == 0 || store.Snapshot() != nil {
		t.Fatalf("the failure is %v, with %d bytes in memory", d.failure, memory.Used())
	}
	d.file, d.failedAt = writable, time.Time{}
	if store.Cool(); store.DiskFailure() != nil || memory.Used() != 0 {
		t.Fatalf("with room again, the failure is %v, with %d bytes in memory", store.DiskFailure(), memory.Used())
	}
	if !maps.Equal(contents(store.Table("n", "")), contents(log.restore(t, 0).Table("n", ""))) {
		t.Error("the store differs from its log")
	}
}

func TestFolderIsPrivateSharedAndSwept(t *testing.T) {
	t.Parallel()
	folder, memory := Folder{t.TempDir(), "feed"}, NewMemory(1<<30)
	small, log := folder.New("s", memory), &journal{}
	if log.fill(small, 0, 100); small.WorthSaving() || small.Spilled() {
		t.Error("small state goes to disk")
	}
	small.Close()

	savedCopy(t, folder)
	recent, gone := savedCopy(t, Folder{folder.Dir, "recent"}), savedCopy(t, Folder{folder.Dir, "gone"})
	must(t, filepath.WalkDir(folder.Dir, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		if err == nil && path != folder.Dir && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
	first, _, _ := folder.Open("s", memory)
	if second, _, _ := folder.Open("s", memory); first == nil || second != nil {
		t.Fatal("a copy is not for exactly one store at a time")
	}
	must(t, os.Chtimes(gone, time.Time{}, time.Now().Add(-KeptIdle-time.Hour)))
	if folder.Clear(); len(folder.copies()) != 2 {
		t.Errorf("with one in use, these are left: %v", folder.copies())
	}
	first.Close()
	folder.Clear()
	if feeds, _ := filepath.Glob(filepath.Join(folder.Dir, "*", "*")); !slices.Equal(feeds, []string{filepath.Dir(recent)}) {
		t.Errorf("these are left: %v", feeds)
	}
}

func TestDefaultMemory(t *testing.T) {
	for _, c := range []struct {
		groups, file, limit string
		want                int64
	}{
		{"0::/\n", "memory.max", "2147483648\n", 768 << 20},
		{"0::/a/b\n", "a/memory.max", "268435456\n", 32 << 20},
		{"0::/\n", "memory.max", "max\n", 2 << 30},
		{"5:cpu:/\n4:memory:/docker/x\n", "memory/memory.limit_in_bytes", "2147483648\n", 768 << 20},
		{"4:memory:/\n", "memory/memory.limit_in_bytes", "9223372036854771712\n", 2 << 30},
	} {
		got := defaultMemory(fstest.MapFS{
			"proc/meminfo": {Data: []byte("MemTotal:  8388608 kB\n")}, "proc/self/cgroup": {Data: []byte(c.groups)},
			"sys/fs/cgroup/" + c.file: {Data: []byte(c.limit)},
		})
		if got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

// BenchmarkTenTimesTheMemory has 320 MB of state that does not compress, and 32 MB of memory. Its file stays in the page cache.
func BenchmarkTenTimesTheMemory(b *testing.B) {
	const keys, batch = 320_000, 100
	folder, memory, random := Folder{b.TempDir(), "feed"}, NewMemory(32<<20), rand.NewChaCha8([32]byte{})
	store, value, most := folder.New("s", memory), make([]byte, 1000), int64(0)
	defer func() { store.Close() }()
	endBatch := func() {
		if most = max(most, memory.Used()); store.Cool() {
			if store.Log(func([]byte) {}); store.SnapshotDue() {
				store.Save(Place{})
			}
		}
	}
	next := 0
	add := func() {
		_, _ = random.Read(value)
		if store.Table("n", "").Put(number(next), value); next%batch == 0 {
			endBatch()
		}
		next++
	}
	for range keys {
		add()
	}
	update := func(among int) func(*testing.B) {
		return func(b *testing.B) {
			table := store.Table("n", "")
			for i := 0; b.Loop(); i++ {
				binary.LittleEndian.PutUint64(table.Edit(table.Find(number(int(random.Uint64()%uint64(among))))), uint64(i))
				if i%batch == 0 {
					endBatch()
				}
			}
			b.ReportMetric(float64(most>>20), "MB-most")
		}
	}
	b.Run("uniform updates", update(keys))
	b.Run("hot updates", update(keys/50))
	b.Run("restart", func(b *testing.B) {
		store.Log(func([]byte) {})
		store.Save(Place{})
		for b.Loop() {
			store.Close()
			store, _, _ = folder.Open("s", memory)
		}
	})
}
