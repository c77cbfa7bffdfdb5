package file

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/gzip"

	"streamer/internal/batch"
	"streamer/sinks"
)

// A spool is spoolMagic, whose last byte is the format's version, and then every change: the lengths of its key
// and of its line, which a delete does not have; its version; the key; the line.
const (
	spoolMagic  = "SSP\x01"
	spoolHeader = 4 + 4 + 16
)

// spool collects a file target's rows in a hidden file beside it. A checkpoint keeps its length, so what was
// written after the last commit is cut off again. It is for one goroutine.
//
// Only the holder of the file's lock writes the spool or publishes it, so no commit can make it longer behind that holder's back.
// But one may have before: a process can freeze between reading its checkpoint and taking the lock. So it cuts nothing off
// until it has the lock, and has then confirmed that it still owns the shard.
type spool struct {
	target *sink
	lock   *flock.Flock
	file   *os.File
	out    *bufio.Writer
	size   int64
	synced int64

	encoder lineEncoder
	key     []*batch.Column
	change  []byte
}

// Open goes on with a spool of the length in the bookmark, or starts one.
func (f *sink) Open(ctx context.Context, shard sinks.Shard) (sinks.Writer, error) {
	length, err := strconv.ParseInt(cmp.Or(shard.Bookmark, "0"), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("the checkpoint does not hold the length of a spool: %w", err)
	}
	dir := filepath.Dir(f.path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "."+filepath.Base(f.path)+".spool")
	s := &spool{target: f, lock: flock.New(path), size: length, synced: length}
	s.encoder = lineEncoder{csv: f.csv, json: batch.NewJSONWriter(sinks.Unhidden(f.in.Ports.Pick(f.in.Write)))}
	found, err := s.take()
	if err == nil && found != length {
		err = shard.Confirm(ctx)
	}
	if err == nil {
		err = s.resume(found)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// take locks and opens the file, and returns its length.
func (s *spool) take() (int64, error) {
	errBusy := fmt.Errorf("another process is writing %s; stop it, or give this target another file", s.target.path)
	locked, err := s.lock.TryLock()
	if !locked {
		return 0, cmp.Or(err, errBusy)
	}
	if s.file, err = os.OpenFile(s.lock.Path(), os.O_RDWR|os.O_APPEND, 0); err != nil {
		return 0, err
	}
	opened, err := s.file.Stat()
	if err != nil {
		return 0, err
	}
	// The file that was locked may have been released meanwhile, and the name given to the next load's.
	if held, err := s.lock.Stat(); err != nil || !os.SameFile(held, opened) {
		return 0, cmp.Or(err, errBusy)
	}
	return opened.Size(), nil
}

func (s *spool) resume(found int64) error {
	if s.out = bufio.NewWriterSize(s.file, 1<<20); s.size == 0 {
		s.size = int64(len(spoolMagic))
		_, _ = s.out.WriteString(spoolMagic)
		return s.file.Truncate(0)
	}
	magic := make([]byte, len(spoolMagic))
	_, _ = s.file.ReadAt(magic, 0)
	if found < s.size || string(magic) != spoolMagic {
		return fmt.Errorf("the rows so far were in %s, which is gone or cut short; run where it is, or start again with streamer reset",
			s.file.Name())
	}
	return s.file.Truncate(s.size)
}

// Write adds rows. An error shows at the next Cut.
func (s *spool) Write(in *batch.Batch, _ *batch.Failures) error {
	s.encoder.columns, s.key = in.Pick(s.encoder.columns, s.target.in.Write), in.Pick(s.key, s.target.in.Key)
	for row := range in.Meta {
		change := batch.AppendValues(batch.Sized(s.change, spoolHeader), s.key, row)
		keyEnd := len(change)
		if in.Meta[row].Change != batch.Delete {
			change = s.encoder.appendLine(change, row)
		}
		binary.BigEndian.PutUint32(change, uint32(keyEnd-spoolHeader))
		binary.BigEndian.PutUint32(change[4:], uint32(len(change)-keyEnd))
		binary.BigEndian.PutUint64(change[8:], uint64(in.Meta[row].Version.Hi))
		binary.BigEndian.PutUint64(change[16:], in.Meta[row].Version.Lo)
		_, _ = s.out.Write(change)
		s.change, s.size = change, s.size+int64(len(change))
	}
	return nil
}

func (*spool) Buffered() int { return 0 }

// Cut makes the rows durable. Its bookmark is the spool's length.
func (s *spool) Cut() (sinks.Cut, error) {
	if s.synced < s.size {
		if err := errors.Join(s.out.Flush(), s.file.Sync()); err != nil {
			return sinks.Cut{}, err
		}
	}
	s.synced = s.size
	return sinks.Cut{Bookmark: strconv.FormatInt(s.size, 10)}, nil
}

// Publish writes the target's file from the rows that have been synced, and puts it in place in one step.
func (s *spool) Publish(context.Context) error {
	file, err := os.Create(s.file.Name() + ".tmp")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(s.writeWhole(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), s.target.path)
}

func (s *spool) writeWhole(file io.Writer) error {
	finish := func() error { return nil }
	if strings.EqualFold(filepath.Ext(s.target.path), ".gz") {
		zipped := gzip.NewWriter(file)
		file, finish = zipped, zipped.Close
	}
	out := bufio.NewWriterSize(file, 1<<20)
	_, _ = out.Write(s.target.header())
	winners, err := s.lastChanges()
	if err != nil {
		return err
	}
	err = s.scan(func(c spooledChange) {
		if !s.target.in.Keyed || winners[string(c.key)].number == c.number {
			_, _ = out.Write(c.line)
		}
	})
	return errors.Join(err, out.Flush(), finish())
}

type spooledChange struct {
	changeOrder
	key, line []byte
}

type changeOrder struct {
	version batch.Int128
	number  int64
}

func (s *spool) lastChanges() (map[string]changeOrder, error) {
	if !s.target.in.Keyed {
		return nil, nil
	}
	winners := map[string]changeOrder{}
	err := s.scan(func(c spooledChange) {
		if !c.version.Less(winners[string(c.key)].version) {
			winners[string(c.key)] = c.changeOrder
		}
	})
	return winners, err
}

func (s *spool) scan(visit func(spooledChange)) error {
	left := s.synced - int64(len(spoolMagic))
	in := bufio.NewReaderSize(io.NewSectionReader(s.file, int64(len(spoolMagic)), left), 1<<20)
	header, body := make([]byte, spoolHeader), []byte(nil)
	for number := int64(0); left > 0; number++ {
		if _, err := io.ReadFull(in, header); err != nil {
			return err
		}
		key, line := int(binary.BigEndian.Uint32(header)), int(binary.BigEndian.Uint32(header[4:]))
		if left -= int64(spoolHeader + key + line); left < 0 {
			return fmt.Errorf("%s is damaged; start again with streamer reset", s.file.Name())
		}
		body = batch.Sized(body, key+line)
		if _, err := io.ReadFull(in, body); err != nil {
			return err
		}
		version := batch.Int128{Hi: int64(binary.BigEndian.Uint64(header[8:])), Lo: binary.BigEndian.Uint64(header[16:])}
		visit(spooledChange{changeOrder{version, number}, body[:key], body[key:]})
	}
	return nil
}

func (*spool) Discard(context.Context) error { return nil }

// Release deletes the spool. If that fails, the next load empties it anyway.
func (s *spool) Release() { _ = os.Remove(s.lock.Path()) }

// Close lets another process open the spool.
func (s *spool) Close() {
	if s.file != nil {
		s.file.Close()
	}
	_ = s.lock.Close()
}
