package file

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"streamer/internal/batch"
	"streamer/internal/storage"
	"streamer/sinks"
)

// A spool is spoolMagic, whose last byte is the format's version, and then its records: the lengths of a key
// and of a body; a version; the key; the body.
const (
	spoolMagic  = "SSP\x01"
	spoolHeader = 4 + 4 + 16
)

// spool collects a file target's rows in a hidden file beside it, or for S3 in a local folder. A checkpoint keeps its length, so what was
// written after the last commit is cut off again. It is for one goroutine.
//
// Only the holder of the file's lock writes the spool or publishes it, so no commit can make it longer behind that holder's back.
// But one may have before: a process can freeze between reading its checkpoint and taking the lock. So it cuts nothing off
// until it has the lock, and has then confirmed that it still owns the shard.
type spool struct {
	target string
	// name tells the spool of a target on S3 from one that another load has left on this machine.
	name   string
	lock   *flock.Flock
	file   *os.File
	out    *bufio.Writer
	size   int64
	synced int64
}

// openSpool goes on with a spool of the length and name in the bookmark, or starts one. folder is for a target on S3.
func openSpool(ctx context.Context, target, folder string, writer uint32, shard sinks.Shard) (*spool, error) {
	if strings.HasPrefix(shard.Bookmark, "{") {
		shard.Bookmark = "" // the step has written a folder before
	}
	digits, name, _ := strings.Cut(cmp.Or(shard.Bookmark, "0"), " ")
	length, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("the checkpoint does not hold the length of a spool: %w", err)
	}
	path := filepath.Join(filepath.Dir(target), "."+filepath.Base(target)+".spool")
	if storage.OnS3(target) {
		name = cmp.Or(name, randomID())
		path = filepath.Join(folder, "."+filepath.Base(target)+"."+filepath.Base(name)+".spool")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	s := &spool{target: target, name: name, lock: flock.New(path), size: length, synced: length}
	found, err := s.take()
	if err == nil {
		err = s.claim(writer, found)
	}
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
	errBusy := fmt.Errorf("another process is writing %s; stop it, or give this target another file", s.target)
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

func (s *spool) ownerPath() string { return s.lock.Path() + ".owner" }

// claim keeps a topology from cutting another's rows off, or going on with them. A spool of format 1 may have no owner yet.
func (s *spool) claim(writer uint32, found int64) error {
	own := strconv.FormatUint(uint64(writer), 10)
	switch owner, err := os.ReadFile(s.ownerPath()); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case string(owner) == own:
		return nil
	case len(owner) > 0 && found > int64(len(spoolMagic)):
		return fmt.Errorf("a topology of another name keeps its rows for %s in %s; give this target another file, or if that one is gone "+
			"for good, delete the spool", s.target, s.lock.Path())
	}
	return os.WriteFile(s.ownerPath(), []byte(own), 0o666)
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

// newRecord returns an empty record in the memory of another, for its key and then its body to be appended.
func newRecord(old []byte) []byte { return batch.Sized(old, spoolHeader) }

// add writes a record whose key ends at keyEnd. An error of the disk shows at the next Cut.
func (s *spool) add(record []byte, keyEnd int, version batch.Int128) error {
	if len(record) > math.MaxUint32 {
		return errors.New("a batch of rows takes more than 4 GB; set commit_rows to make batches shorter")
	}
	binary.BigEndian.PutUint32(record, uint32(keyEnd-spoolHeader))
	binary.BigEndian.PutUint32(record[4:], uint32(len(record)-keyEnd))
	binary.BigEndian.PutUint64(record[8:], uint64(version.Hi))
	binary.BigEndian.PutUint64(record[16:], version.Lo)
	_, _ = s.out.Write(record)
	s.size += int64(len(record))
	return nil
}

func (*spool) Buffered() int { return 0 }

// Cut makes the rows durable. Its bookmark is the spool's length, and its name if it has one.
func (s *spool) Cut() (sinks.Cut, error) {
	if s.synced < s.size {
		if err := errors.Join(s.out.Flush(), s.file.Sync()); err != nil {
			return sinks.Cut{}, err
		}
	}
	s.synced = s.size
	return sinks.Cut{Bookmark: strings.TrimSpace(strconv.FormatInt(s.size, 10) + " " + s.name)}, nil
}

// scan visits the records that have been synced. Each is only lent.
func (s *spool) scan(visit func(version batch.Int128, key, body []byte) error) error {
	left := s.synced - int64(len(spoolMagic))
	in := bufio.NewReaderSize(io.NewSectionReader(s.file, int64(len(spoolMagic)), left), 1<<20)
	header, rest := make([]byte, spoolHeader), []byte(nil)
	for left > 0 {
		if _, err := io.ReadFull(in, header); err != nil {
			return err
		}
		key, body := int(binary.BigEndian.Uint32(header)), int(binary.BigEndian.Uint32(header[4:]))
		if left -= int64(spoolHeader + key + body); left < 0 {
			return fmt.Errorf("%s is damaged; start again with streamer reset", s.file.Name())
		}
		rest = batch.Sized(rest, key+body)
		if _, err := io.ReadFull(in, rest); err != nil {
			return err
		}
		version := batch.Int128{Hi: int64(binary.BigEndian.Uint64(header[8:])), Lo: binary.BigEndian.Uint64(header[16:])}
		if err := visit(version, rest[:key], rest[key:]); err != nil {
			return err
		}
	}
	return nil
}

// Release deletes the spool. If that fails, the next load empties it anyway.
func (s *spool) Release() {
	_ = os.Remove(s.ownerPath())
	_ = os.Remove(s.lock.Path())
}

// Close lets another process open the spool.
func (s *spool) Close() {
	if s.file != nil {
		s.file.Close()
	}
	_ = s.lock.Close()
}
