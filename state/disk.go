package state

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"
)

// block is a place in the file of pages, counted in pages from 1. The zero block is none.
type block uint32

func (b block) offset() int64 { return int64(b-1) * pageSize }

// extent is 1<<order blocks in a row.
type extent struct {
	block block
	order int
}

func orderOf(size int) int { return bits.Len(uint((size - 1) / pageSize)) }

// retryDisk is how long a disk is left alone after a write has failed.
const retryDisk = time.Second

// disk is a store's file of pages. A block that a snapshot refers to is not written until a later snapshot has taken
// that one's place. Every read is checked against a checksum that was kept elsewhere, so nothing rests on the disk's honesty.
type disk struct {
	folder Folder
	name   string
	seed   uint64
	file   *os.File // nil until something has to be written

	blocks block // that have ever been handed out
	free   [32][]block
	// retired holds the blocks that only snapshots refer to.
	retired []extent
	// snapshots counts those that were taken, and abandoned is the last that no longer protects its blocks.
	snapshots, abandoned int32
	pending              *Snapshot

	failure     error // of the last write
	failedAt    time.Time
	unpublished error // why a snapshot was lost
}

func (d *disk) path(file string) string { return filepath.Join(filepath.Dir(d.file.Name()), file) }

func (d *disk) ready() bool { return d.failure == nil || time.Since(d.failedAt) > retryDisk }

func (d *disk) read(fr *frame, into []byte) error {
	if _, err := d.file.ReadAt(into, fr.block.offset()); err != nil {
		return fmt.Errorf("%s: %w", d.file.Name(), err)
	}
	if xxh3.HashSeed(into, d.seed) != fr.sum {
		return fmt.Errorf("%s: page %d is not as it was written", d.file.Name(), fr.block)
	}
	return nil
}

// write makes sure that the file has what a frame has in memory, and reports whether it does.
func (d *disk) write(fr *frame) bool {
	sum := xxh3.HashSeed(fr.memory, d.seed)
	if fr.block != 0 && sum == fr.sum {
		return true
	}
	d.settle()
	d.release(fr)
	if d.failure = d.put(fr); d.failure != nil {
		d.makeRoom()
		d.failure, d.failedAt = d.put(fr), time.Now()
	}
	fr.sum = sum
	return d.failure == nil
}

func (d *disk) put(fr *frame) (err error) {
	if d.file == nil {
		if d.file, err = d.folder.create(d.name); err != nil {
			return err
		}
	}
	fr.block = d.allocate(orderOf(fr.size))
	if _, err = d.file.WriteAt(fr.memory, fr.block.offset()); err != nil {
		d.release(fr)
	}
	return err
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
	d.reuse(d.retired)
	d.retired, d.abandoned = nil, d.snapshots
}

func (d *disk) allocate(order int) block {
	for larger := order; larger < len(d.free); larger++ {
		if last := len(d.free[larger]) - 1; last >= 0 {
			first := d.free[larger][last]
			d.free[larger] = d.free[larger][:last]
			d.addFree(first+1<<order, first+1<<larger)
			return first
		}
	}
	first := d.blocks + 1
	d.blocks += 1 << order
	return first
}

func (d *disk) addFree(from, to block) {
	for from < to {
		order := bits.Len32(uint32(to-from)) - 1
		d.free[order] = append(d.free[order], from)
		from += 1 << order
	}
}

func (d *disk) reuse(extents []extent) {
	for _, e := range extents {
		d.free[e.order] = append(d.free[e.order], e.block)
	}
}

// release takes a frame's block away, if it has one.
func (d *disk) release(fr *frame) {
	if fr.block == 0 {
		return
	}
	if e := (extent{fr.block, orderOf(fr.size)}); fr.savedIn > d.abandoned {
		d.retired = append(d.retired, e)
	} else {
		d.reuse([]extent{e})
	}
	fr.block, fr.savedIn = 0, 0
}

// settle takes note of a snapshot that has been published.
func (d *disk) settle() {
	if d.pending == nil {
		return
	}
	select {
	case err := <-d.pending.outcome:
		if d.reuse(d.pending.frees); err != nil {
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
