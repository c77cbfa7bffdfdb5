package deployment

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"
	"strconv"
	"sync"

	"github.com/klauspost/compress/flate"

	"streamer/internal/kafka"
)

// Little changes from one checkpoint to the next. So a record of the checkpoint topic is either a whole one, as JSON with
// no key, or a patch on the one before it. A patch is the record's key: a checksum of the old JSON, and the new JSON,
// deflated with the old as the dictionary. Its value only states the format, for older releases to refuse.

const (
	// mostPatches bounds what a reader must scan.
	mostPatches = 32
	// largestPatched is how far back deflate looks. A larger checkpoint is always whole.
	largestPatched = 32 << 10
)

var patchValue = []byte(`{"format":` + strconv.Itoa(CheckpointFormat) + `}`)

var deflaters = sync.Pool{New: func() any {
	deflater, _ := flate.NewWriter(nil, flate.BestCompression) // only a wrong level fails
	return deflater
}}

// CheckpointWriter makes the records of one ownership of a shard. Each must be committed before the next is made.
type CheckpointWriter struct {
	last    []byte
	patches int
}

// Record returns a checkpoint's record, and whether that is whole, so that those before it may be trimmed.
func (w *CheckpointWriter) Record(c *Checkpoint, wantWhole bool) (record kafka.Record, whole bool, err error) {
	before := w.last
	if w.last, err = json.Marshal(c); err != nil {
		return record, false, err
	}
	if wantWhole || before == nil || len(w.last) > largestPatched || w.patches == mostPatches {
		w.patches = 0
		return kafka.Record{Value: w.last}, true, nil
	}
	w.patches++
	patch := bytes.NewBuffer(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(before)))
	deflater := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(deflater)
	deflater.ResetDict(patch, before)
	_, _ = deflater.Write(w.last) // Close repeats its error
	err = deflater.Close()
	return kafka.Record{Key: patch.Bytes(), Value: patchValue}, false, err
}

// CheckpointReader is given a partition's committed records in their order, from its start.
type CheckpointReader struct {
	last     []byte
	inflater io.ReadCloser
}

// Take reads a record, which is only lent. A partition from which someone has deleted what a patch needs counts as emptied.
func (r *CheckpointReader) Take(record kafka.Record) {
	switch {
	case record.IsProbe():
	case len(record.Key) < crc32.Size || !bytes.Equal(record.Value, patchValue):
		r.last = append([]byte{}, record.Value...)
	case r.last == nil || binary.BigEndian.Uint32(record.Key) != crc32.ChecksumIEEE(r.last):
		r.last = nil
	default:
		r.last = r.inflate(record.Key[crc32.Size:])
	}
}

// inflate returns no JSON, and not nil, for a damaged patch.
func (r *CheckpointReader) inflate(patch []byte) []byte {
	if r.inflater == nil {
		r.inflater = flate.NewReader(nil)
	}
	if r.inflater.(flate.Resetter).Reset(bytes.NewReader(patch), r.last) == nil {
		if document, err := io.ReadAll(io.LimitReader(r.inflater, largestPatched)); err == nil {
			return document
		}
	}
	return []byte{}
}

// LastCheckpoint returns the last one that a reader has been given, or nil.
func (d *Deployment) LastCheckpoint(r *CheckpointReader) (*Checkpoint, error) {
	if r.last == nil {
		return nil, nil
	}
	return d.parseCheckpoint(r.last)
}
