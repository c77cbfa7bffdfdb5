package sinks

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/gzip"

	"streamer/internal/batch"
)

// A spool is spoolMagic, whose last byte is the format's version, and then every change: the lengths of its key
// and of its line, which a delete does not have; its version; the key; the line.
const (
	spoolMagic  = "SSP\x01"
	spoolHeader = 4 + 4 + 16
)

// Spool collects a file target's rows in a hidden file beside it. A checkpoint keeps its length, so what was
// written after the last commit is cut off again. It is for one goroutine.
type Spool struct {
	target *File
	lock   *flock.Flock
	file   *os.File
	out    *bufio.Writer
	size   int64
	synced int64

	encoder lineEncoder
	key     []*batch.Column
	change  []byte
}

// Open goes on with a spool of the given length, or starts one if that is 0.
func (f *File) Open(length int64) (*Spool, error) {
	dir := filepath.Dir(f.Path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "."+filepath.Base(f.Path)+".spool")
	s := &Spool{target: f, lock: flock.New(path), size: length, synced: length}
	s.encoder = lineEncoder{csv: f.csv, json: batch.NewJSONWriter(shown(f.in.Ports.Pick(f.in.Write)))}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another process is writing %s; stop it, or give this target another file", f.Path)
	}
	if err := s.resume(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Spool) resume() (err error) {
	if s.file, err = os.OpenFile(s.lock.Path(), os.O_RDWR|os.O_APPEND, 0); err != nil {
		return err
	}
	if s.out = bufio.NewWriterSize(s.file, 1<<20); s.size == 0 {
		s.size = int64(len(spoolMagic))
		_, _ = s.out.WriteString(spoolMagic)
		return s.file.Truncate(0)
	}
	magic := make([]byte, len(spoolMagic))
	_, _ = s.file.ReadAt(magic, 0)
	if info, err := s.file.Stat(); err != nil || info.Size() < s.size || string(magic) != spoolMagic {
		return fmt.Errorf("the rows so far were in %s, which is gone or cut short; run where it is, or start again with streamer reset",
			s.file.Name())
	}
	return s.file.Truncate(s.size)
}

// Write adds rows. An error shows at the next Sync.
func (s *Spool) Write(in *batch.Batch) {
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
}

// Sync makes the rows durable, and returns the length for the checkpoint.
func (s *Spool) Sync() (int64, error) {
	if s.synced < s.size {
		if err := errors.Join(s.out.Flush(), s.file.Sync()); err != nil {
			return 0, err
		}
	}
	s.synced = s.size
	return s.size, nil
}

// Publish writes the target's file from the rows that have been synced, and puts it in place in one step.
func (s *Spool) Publish() error {
	file, err := os.Create(s.file.Name() + ".tmp")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(s.writeWhole(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), s.target.Path)
}

func (s *Spool) writeWhole(file io.Writer) error {
	finish := func() error { return nil }
	if strings.EqualFold(filepath.Ext(s.target.Path), ".gz") {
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

func (s *Spool) lastChanges() (map[string]changeOrder, error) {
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

func (s *Spool) scan(visit func(spooledChange)) error {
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

// Remove deletes a spool that no checkpoint needs any more.
func (s *Spool) Remove() error { return os.Remove(s.lock.Path()) }

// Close lets another process open the spool.
func (s *Spool) Close() error {
	if s.file != nil {
		s.file.Close()
	}
	return s.lock.Close()
}
