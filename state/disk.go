package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"
)

// Pieces are appended to a segment in memory, each behind its checksum, and a full segment goes into a block of the file.
// So a changed entry costs one small read, and its share of one large write.
const (
	sumSize      = 8
	unit         = 64 // bytes, at whose multiples pieces start
	segmentUnits = 1 << 12
	segmentSize  = segmentUnits * unit
	maxSegments  = 1 << 32 / segmentUnits
)

// location is a segment's number and an offset in units. The zero location stands for a piece of zeros.
type location uint32

func (l location) segment() int32 { return int32(l / segmentUnits) }
func (l location) offset() int    { return int(l%segmentUnits) * unit }

// storedSize returns how many bytes of a segment a piece takes.
func storedSize(piece int) int { return (sumSize + piece + unit - 1) / unit * unit }

// block is a place in the file, counted in segments from 1. The zero block is none.
type block uint32

func (b block) offset() int64 { return int64(b-1) * segmentSize }

type segment struct {
	// stamp is new each time, and seeds the checksums, so nothing that the block held before can pass for its content.
	stamp   uint64
	block   block
	live    int32 // bytes of the pieces that are still in use
	savedIn int32 // the last snapshot that refers to block
}

// retryDisk is how long a disk is left alone after a write has failed.
const retryDisk = time.Second

var errFileFull = errors.New("one shard's file holds no more than 256 GB")

// disk is a store's file. A block that a snapshot refers to is not written until a later snapshot has taken
// that one's place. Every read is checked against a stamp that was kept elsewhere, so nothing rests on the disk's honesty.
type disk struct {
	folder Folder
	name   string
	file   *os.File // nil until something has to be written

	segments []segment // segment 0 stays empty
	vacant   []int32
	open     int32 // the segment in buffer, or 0
	buffer   []byte
	scratch  []byte // of the last read
	live     int64  // in all segments
	appended int64  // bytes, ever
	// hints is for how many more pieces it pays to ask ahead, as reads have had to wait.
	hints int

	blocks block // that have ever been handed out
	free   []block
	// retired holds the blocks that only snapshots refer to.
	retired []block
	// snapshots counts those that were taken, and abandoned is the last that no longer protects its blocks.
	snapshots, abandoned int32
	pending              *Snapshot

	failure     error // of the last write
	failedAt    time.Time
	unpublished error // why a snapshot was lost
}

func (d *disk) path(file string) string { return filepath.Join(filepath.Dir(d.file.Name()), file) }

func (d *disk) ready() bool { return d.failure == nil || time.Since(d.failedAt) > retryDisk }

const (
	// slowRead is more than a read from the page cache takes, and less than one from a disk.
	slowRead               = 25 * time.Microsecond
	hintsAWait, mostHinted = 32, 16 << 10
)

// fetch returns so many bytes of one segment, until the next call.
func (d *disk) fetch(from location, size int) ([]byte, error) {
	if from.segment() == d.open {
		return d.buffer[from.offset():][:size], nil
	}
	if d.scratch == nil {
		d.scratch = make([]byte, segmentSize)
	}
	began := time.Now()
	if _, err := d.file.ReadAt(d.scratch[:size], d.segments[from.segment()].block.offset()+int64(from.offset())); err != nil {
		return nil, fmt.Errorf("%s: %w", d.file.Name(), err)
	}
	if time.Since(began) > slowRead {
		d.hints = min(d.hints+hintsAWait, mostHinted)
	}
	return d.scratch[:size], nil
}

// hint has the system begin to read a piece, so that the waits for several overlap.
func (d *disk) hint(at location, size int) {
	if at != 0 && at.segment() != d.open {
		d.hints--
		willRead(d.file, d.segments[at.segment()].block.offset()+int64(at.offset()), int64(sumSize+size))
	}
}

// check returns the piece at the start of what was fetched, and its hash.
func (d *disk) check(at location, stored []byte, size int) (piece []byte, hash uint64, err error) {
	piece = stored[sumSize:][:size]
	if hash = xxh3.Hash(piece); binary.LittleEndian.Uint64(stored) != d.seal(at, hash) {
		return nil, 0, fmt.Errorf("%s: block %d is not as it was written", d.file.Name(), d.segments[at.segment()].block)
	}
	return piece, hash, nil
}

func (d *disk) seal(at location, hash uint64) uint64 {
	return hash ^ (d.segments[at.segment()].stamp+uint64(at))*0x9e3779b97f4a7c15
}

// replace appends a piece in place of the one at a location, and reports whether it could.
func (d *disk) replace(at *location, piece []byte, hash uint64) bool {
	size := storedSize(len(piece))
	if (d.open == 0 || len(d.buffer)+size > segmentSize) && (!d.flush() || !d.attempt(d.begin)) {
		return false
	}
	start := len(d.buffer)
	to := location(d.open)*segmentUnits + location(start/unit)
	d.buffer = append(binary.LittleEndian.AppendUint64(d.buffer, d.seal(to, hash)), piece...)[:start+size]
	d.count(to, size)
	d.appended += int64(size)
	d.release(at, len(piece))
	*at = to
	return true
}

func (d *disk) count(at location, bytes int) {
	d.segments[at.segment()].live += int32(bytes)
	d.live += int64(bytes)
}

// release gives up the piece at a location, if there is one.
func (d *disk) release(at *location, size int) {
	if *at != 0 {
		d.count(*at, -storedSize(size))
		d.dropIfEmpty(at.segment())
		*at = 0
	}
}

func (d *disk) dropIfEmpty(number int32) {
	s := &d.segments[number]
	if s.live > 0 || number == d.open {
		return
	}
	if s.savedIn > d.abandoned {
		d.retired = append(d.retired, s.block)
	} else {
		d.free = append(d.free, s.block)
	}
	*s, d.vacant = segment{}, append(d.vacant, number)
}

// flush closes the open segment, if there is one. What cannot be written stays in the buffer.
func (d *disk) flush() bool { return d.open == 0 || d.attempt(d.write) }

func (d *disk) attempt(step func() error) bool {
	d.settle()
	if d.failure = step(); d.failure != nil {
		d.makeRoom()
		d.failure, d.failedAt = step(), time.Now()
	}
	return d.failure == nil
}

// begin opens a segment.
func (d *disk) begin() (err error) {
	if d.file == nil {
		if d.file, err = d.folder.create(d.name); err != nil {
			return err
		}
	}
	for len(d.vacant) == 0 {
		if len(d.segments) == maxSegments {
			return errFileFull
		} else if len(d.segments) > 0 {
			d.vacant = append(d.vacant, int32(len(d.segments)))
		}
		d.segments = append(d.segments, segment{})
	}
	if d.buffer == nil {
		d.buffer = make([]byte, 0, segmentSize)
	}
	d.open, d.vacant = d.vacant[len(d.vacant)-1], d.vacant[:len(d.vacant)-1]
	d.segments[d.open].stamp = rand.Uint64()
	return nil
}

func (d *disk) write() error {
	if len(d.free) == 0 {
		d.blocks++
		d.free = append(d.free, d.blocks)
	}
	number, to := d.open, d.free[len(d.free)-1]
	if _, err := d.file.WriteAt(d.buffer, to.offset()); err != nil {
		return err
	}
	d.segments[number].block, d.free, d.open, d.buffer = to, d.free[:len(d.free)-1], 0, d.buffer[:0]
	d.dropIfEmpty(number)
	return nil
}

// makeRoom gives up what only saves time at a restart.
func (d *disk) makeRoom() {
	if errors.Is(d.failure, syscall.ENOSPC) || errors.Is(d.failure, syscall.EDQUOT) {
		d.folder.removeIdle(func(string, string, time.Duration) bool { return true })
	}
	if d.pending == nil && len(d.retired) > 0 {
		d.abandon()
	}
}

// abandon gives up all snapshots.
func (d *disk) abandon() {
	_ = os.Remove(d.path(snapshotFile)) // if it stays, its checksums fail
	d.free, d.retired, d.abandoned = append(d.free, d.retired...), nil, d.snapshots
}

// settle takes note of a snapshot that has been published.
func (d *disk) settle() {
	if d.pending == nil {
		return
	}
	select {
	case err := <-d.pending.outcome:
		if d.free = append(d.free, d.pending.frees...); err != nil {
			d.abandon()
			d.unpublished = err
		}
		d.pending = nil
	default:
	}
}

// close removes the copy, unless it is to be kept and has a snapshot.
func (d *disk) close(keep bool) {
	if d.file == nil {
		return
	}
	if d.pending != nil {
		d.pending.writing.Wait()
	}
	if _, err := os.Stat(d.path(snapshotFile)); err != nil || !keep {
		removeCopy(d.path(""))
	} else {
		_ = os.Chtimes(d.path(""), time.Time{}, time.Now()) // by which Sweep knows how long it has been idle
	}
	_ = d.file.Close()
	d.file = nil
}
