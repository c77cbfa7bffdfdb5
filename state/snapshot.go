package state

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
)

// A snapshot's file is this heading, a savedStore as gob, the locations of all pieces, and a checksum. The heading's version
// also stands for the layout of cells, trees and the index, and for their hashes. A copy of another is dropped, not migrated.
const snapshotHeading = "streamer state 2\n"

const (
	// leastSaved is the size below which the log is read about as fast as a copy.
	leastSaved = 16 << 20
	// leastTail is how much must have been logged for a snapshot to pay.
	leastTail = 32 << 20
	// State that fits in memory is saved no more often than snapshotEvery, and for one part in snapshotShare of the time.
	snapshotEvery = 30 * time.Second
	snapshotShare = 100
	// State that does not is saved once its memory has turned over so many times, within these bounds on the bytes moved.
	turnovers, leastMoved, mostMoved = 8, 4 << 20, 128 << 20
	// Large state waits for one part in tailShare of it, as a snapshot lists all its pieces.
	tailShare = 16
)

// Place is where in its log a snapshot was taken.
type Place struct {
	// Offset is where the chunks that it lacks begin.
	Offset int64
	// Logic names the code that gave its entries their deadlines.
	Logic string
}

type savedStore struct {
	Place          Place
	Seed, Sum      uint64
	LogBytes       int64
	Segments       []savedSegment
	Tables, Groups []savedTable // each of Tables that has a Layout has the next of Groups
}

type savedTable struct {
	Node, Suffix string
	Layout       Layout
	Count        int
	LiveBytes    int64
	Pages        []savedPage
	Vacant       []int32
	Roomy        [classes][]int32
	Cells, Index savedFrames
}

type savedPage struct {
	CellSize, Used int
	Live, Place    int32
	Free           Ref
	Due            int64
}

type savedFrames struct {
	Sizes  []int
	Pieces []int32
}

const locationSize = 4

type savedSegment struct {
	Stamp uint64
	Block block
}

// Snapshot is a store as it was at a commit, whose pages are in the file. It counts once it has been published.
type Snapshot struct {
	saved   savedStore
	where   []byte // which gob would copy twice
	pages   *os.File
	path    string
	frees   []block // that only earlier snapshots refer to
	writing sync.WaitGroup
	outcome chan error
}

// Spilled reports whether the store has needed its disk.
func (s *Store) Spilled() bool { return s.pager.disk.file != nil }

// WorthSaving reports whether the store has changed since its last snapshot, and is large enough for a new one to save time.
func (s *Store) WorthSaving() bool { return s.unsaved > 0 && (s.Spilled() || s.Bytes() >= leastSaved) }

// SnapshotDue reports whether a restart would have enough to do again for a snapshot to pay. When state is past its
// memory that is soon, and costs little: the pages that it writes would have been written on their way out.
func (s *Store) SnapshotDue() bool {
	p := s.pager
	thrashed := p.moved >= max(min(turnovers*p.held, mostMoved), leastMoved, p.disk.live/tailShare, s.lastSaved/2)
	return (thrashed || s.unsaved >= leastTail && time.Now().After(s.saveAfter)) && s.WorthSaving()
}

// Snapshot writes the pages that have changed. It returns nil if it cannot: the store has changes that are not logged,
// its disk fails, or the last snapshot is still under way.
func (s *Store) Snapshot() *Snapshot {
	d, began := s.pager.disk, time.Now()
	if d.settle(); d.pending != nil || !d.ready() || s.Dirty() || !s.Sound() {
		return nil
	}
	defer func() {
		s.saveAfter, s.pager.moved = time.Now().Add(max(snapshotEvery, snapshotShare*time.Since(began))), 0
	}()
	durable := slices.DeleteFunc(slices.Clone(s.tables), func(t *Table) bool { return !t.durable || t.count == 0 })
	before := d.appended
	if !s.pager.writeAll(durable) || d.file == nil {
		return nil
	}
	d.snapshots, s.lastSaved = d.snapshots+1, d.appended-before
	saved := savedStore{Seed: s.seed, Sum: s.logSum, LogBytes: s.logBytes, Segments: d.save()}
	where := make([]byte, 0, d.live/usualPiece*locationSize*9/8)
	for _, t := range durable {
		if saved.Tables, where = append(saved.Tables, t.save()), t.appendLocations(where); t.sorted != nil {
			saved.Groups, where = append(saved.Groups, t.sorted.groups.save()), t.sorted.groups.appendLocations(where)
		}
	}
	d.pending = &Snapshot{saved: saved, where: where, pages: d.file, path: d.path(snapshotFile), frees: d.retired, outcome: make(chan error, 1)}
	d.retired, s.unsaved = nil, 0
	return d.pending
}

// Save takes a snapshot if it can, after any that is being published, and publishes it. Close waits for that.
func (s *Store) Save(at Place) {
	if pending := s.pager.disk.pending; pending != nil {
		pending.writing.Wait()
	}
	if snapshot := s.Snapshot(); snapshot != nil {
		snapshot.Publish(at)
	}
}

func (p *pager) writeAll(tables []*Table) bool {
	wanted := map[*frames]bool{}
	for _, t := range tables {
		for _, f := range t.frames() {
			wanted[f] = true
		}
	}
	for i := range p.resident {
		if r := &p.resident[i]; r.touched && wanted[r.of] && !p.write(r) {
			return false
		}
	}
	return p.disk.flush()
}

func (d *disk) save() []savedSegment {
	saved := make([]savedSegment, len(d.segments))
	for number := range d.segments {
		s := &d.segments[number]
		if saved[number] = (savedSegment{s.stamp, s.block}); s.block != 0 {
			s.savedIn = d.snapshots
		}
	}
	return saved
}

func (t *Table) save() savedTable {
	saved := savedTable{
		Node: t.node, Suffix: t.suffix, Count: t.count, LiveBytes: t.liveBytes, Vacant: slices.Clone(t.vacant),
		Pages: make([]savedPage, len(t.pages)), Cells: t.cells.save(), Index: t.index.save(),
	}
	if t.sorted != nil {
		saved.Layout = t.sorted.layout()
	}
	for n, p := range t.pages {
		saved.Pages[n] = savedPage{p.cellSize, p.used, p.live, p.place, p.free, p.due}
	}
	for class, roomy := range t.roomy {
		saved.Roomy[class] = slices.Clone(roomy)
	}
	return saved
}

func (f *frames) save() savedFrames {
	saved := savedFrames{Sizes: make([]int, len(f.all)), Pieces: make([]int32, len(f.all))}
	for n := range f.all {
		saved.Sizes[n], saved.Pieces[n] = f.all[n].size, f.all[n].piece
	}
	return saved
}

func (t *Table) appendLocations(dst []byte) []byte {
	for _, f := range []*frames{&t.cells, t.index} {
		for n := range f.all {
			fr := &f.all[n]
			if fr.where == nil {
				dst = append(dst, make([]byte, fr.pieces()*locationSize)...)
			}
			for k := range fr.where {
				dst = binary.LittleEndian.AppendUint32(dst, uint32(*f.location(fr, k)))
			}
		}
	}
	return dst
}

// Publish makes the snapshot the one that Open finds, in the background. Any goroutine may call it, once, before the store is closed.
func (s *Snapshot) Publish(at Place) {
	s.saved.Place = at
	s.writing.Go(func() { s.outcome <- s.write() })
}

func (s *Snapshot) write() error {
	if err := s.pages.Sync(); err != nil {
		return err
	}
	file, err := os.OpenFile(s.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = s.writeTo(file)
	s.saved, s.where = savedStore{}, nil
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), s.path); err != nil {
		return err
	}
	return syncFolderOf(s.path)
}

func (s *Snapshot) writeTo(file io.Writer) error {
	sum := xxh3.New()
	summed := io.MultiWriter(file, sum)
	if _, err := io.WriteString(summed, snapshotHeading); err != nil {
		return err
	}
	if err := gob.NewEncoder(summed).Encode(s.saved); err != nil {
		return err
	}
	if _, err := summed.Write(s.where); err != nil {
		return err
	}
	return binary.Write(file, binary.LittleEndian, sum.Sum64())
}

func openSnapshot(memory *Memory, d *disk) (*Store, Place, error) {
	content, err := os.ReadFile(d.path(snapshotFile))
	if err != nil {
		return nil, Place{}, err
	}
	var saved savedStore
	end := len(content) - sumSize
	rest := bytes.NewBuffer(content) // of which gob takes only its own part, as it is an io.ByteReader
	if string(rest.Next(len(snapshotHeading))) != snapshotHeading || binary.LittleEndian.Uint64(content[end:]) != xxh3.Hash(content[:end]) ||
		gob.NewDecoder(rest).Decode(&saved) != nil {
		return nil, Place{}, fmt.Errorf("%s is damaged, or of another release", d.path(snapshotFile))
	}
	s := newStore(memory, d)
	s.seed, s.logSum, s.logBytes, d.snapshots = saved.Seed, saved.Sum, saved.LogBytes, 1
	for _, stored := range saved.Segments {
		d.segments = append(d.segments, segment{stamp: stored.Stamp, block: stored.Block, savedIn: d.snapshots})
	}
	for _, table := range saved.Tables {
		t := s.Table(table.Node, table.Suffix)
		if t.open(table, rest); table.Layout.Lanes > 0 {
			t.sorted = s.sortedOver(t, table.Layout)
			t.sorted.groups.open(saved.Groups[0], rest)
			saved.Groups = saved.Groups[1:]
		}
	}
	d.findRoom()
	return s, saved.Place, nil
}

// findRoom frees the segments and blocks that the opened tables do not use.
func (d *disk) findRoom() {
	used := map[block]bool{}
	for number := 1; number < len(d.segments); number++ {
		if s := &d.segments[number]; s.live > 0 {
			used[s.block], d.blocks = true, max(d.blocks, s.block)
		} else {
			*s, d.vacant = segment{}, append(d.vacant, int32(number))
		}
	}
	for b := d.blocks; b > 0; b-- {
		if !used[b] {
			d.free = append(d.free, b)
		}
	}
	_ = d.file.Truncate((d.blocks + 1).offset()) // which only gives back what was written after the snapshot
}

// open makes a new table what was saved.
func (t *Table) open(saved savedTable, where *bytes.Buffer) {
	t.count, t.peak, t.liveBytes, t.vacant, t.roomy = saved.Count, saved.Count, saved.LiveBytes, saved.Vacant, saved.Roomy
	t.pages = make([]page, len(saved.Pages))
	for n, p := range saved.Pages {
		if t.pages[n] = (page{cellSize: p.CellSize, used: p.Used, live: p.Live, place: p.Place, free: p.Free, due: p.Due}); p.CellSize > 0 {
			t.bytes += int64(t.pages[n].size())
		}
	}
	t.slots = 0
	for _, size := range saved.Index.Sizes {
		t.slots += size / slotSize
	}
	t.cells.restore(saved.Cells, where)
	t.index.restore(saved.Index, where)
}

func (f *frames) restore(saved savedFrames, where *bytes.Buffer) {
	f.open, f.all = make([][]byte, len(saved.Sizes)), make([]frame, len(saved.Sizes))
	for n := range f.all {
		fr := &f.all[n]
		if fr.size, fr.piece = saved.Sizes[n], saved.Pieces[n]; fr.size > 0 {
			fr.where = make([]location, fr.pieces())
		}
		for k := range fr.where {
			if fr.where[k] = location(binary.LittleEndian.Uint32(where.Next(locationSize))); fr.where[k] != 0 {
				f.pager.disk.count(fr.where[k], storedSize(fr.sizeOf(k)))
			}
		}
	}
}
