package file

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"streamer/internal/batch"
	"streamer/internal/storage"
	"streamer/sinks"
)

// A row goes to its file in three steps, each of which a commit records in the bookmark:
//
//  1. Before its commit, it is stored in a hidden piece, so that any process that reaches the folder can go on.
//  2. When the file is due, it is made whole, still hidden, and the commit gives it its name.
//  3. After that commit it is moved to that name. Only a commit later is its receipt removed.
//
// Hidden names hold an owner's random id, so a frozen owner that wakes overwrites nothing. It can commit nothing either, and so
// can only repeat a move, of the same bytes to the same name; and not even that once the hidden file is gone.

const bookmarkFormat = 1

// progress is the bookmark of a folder's writer.
type progress struct {
	Format int `json:"format"`
	// Series is the random id of the writer's files, whoever owns the shard, and Files counts them.
	Series string      `json:"series"`
	Files  int         `json:"files"`
	Open   *openFile   `json:"open,omitempty"`
	Ready  []readyFile `json:"ready,omitempty"`
}

// openFile is one that gathers rows. A piece is blocks, each behind its length.
type openFile struct {
	content
	Extension string `json:"extension"`
	// Stem is what its hidden names begin with.
	Stem   string `json:"stem"`
	Pieces int    `json:"pieces"`
	Rows   int64  `json:"rows"`
	Sum    uint32 `json:"sum"`

	// data has all the pieces, and stored is how much of it they have so far.
	data   []byte
	stored int
	began  time.Time
}

func (o *openFile) piece(number int) string { return fmt.Sprintf("%s-%d", o.Stem, number) }

func (o *openFile) pieces() (names []string) {
	for number := range o.Pieces {
		names = append(names, o.piece(number))
	}
	return names
}

func (o *openFile) blocks(visit func([]byte) error) error {
	for rest := o.data; len(rest) > 0; {
		size := binary.BigEndian.Uint64(rest)
		if err := visit(rest[8:][:size]); err != nil {
			return err
		}
		rest = rest[8+size:]
	}
	return nil
}

// readyFile is one that is whole, and may have been moved to its name.
type readyFile struct {
	Hidden string `json:"hidden"`
	Name   string `json:"name"`
	Rows   int64  `json:"rows"`
}

// receipt names an empty file, which tells a hidden file that has been moved from one that is lost, even if readers take files away.
func (r readyFile) receipt() string { return r.Hidden + "-receipt" }

type folderWriter struct {
	ctx    context.Context
	target *folder
	progress
	// inherited has the files that earlier owners left open. The first commit closes them, as their layout may be another.
	inherited []*openFile
	// obsolete has the hidden files that the last Cut needs no more, and receipts those that the next will not need.
	obsolete, receipts []string
	flushing           bool

	encoder *encoder
	columns []*batch.Column
}

func (w *folderWriter) Write(in *batch.Batch, failures *batch.Failures) error {
	if w.Open == nil {
		format := w.target.format
		w.Open = &openFile{content: format.content, Extension: format.extension, Stem: w.stem(), began: time.Now()}
	}
	o, start, failed := w.Open, len(w.Open.data), failures.Len()
	w.columns = in.Pick(w.columns, w.target.in.Write)
	o.data = w.encoder.appendBlock(binary.BigEndian.AppendUint64(o.data, 0), w.columns, in.Len(), failures)
	binary.BigEndian.PutUint64(o.data[start:], uint64(len(o.data)-start-8))
	if o.Rows += int64(in.Len() - (failures.Len() - failed)); o.Rows == 0 {
		w.Open = nil
	}
	return nil
}

// stem returns a beginning for hidden names that nobody has used.
func (w *folderWriter) stem() string { return hiddenPrefix(w.Series) + randomID() }

func (w *folderWriter) Buffered() int {
	if w.Open == nil {
		return 0
	}
	return len(w.Open.data) - w.Open.stored
}

// Flush implements sinks.Roller.
func (w *folderWriter) Flush() { w.flushing = true }

// Due implements sinks.Roller.
func (w *folderWriter) Due() bool {
	w.flushing = w.flushing && (w.Open != nil || len(w.inherited)+len(w.Ready)+len(w.obsolete)+len(w.receipts) > 0)
	return w.flushing || len(w.Ready) > 0 || w.closes()
}

func (w *folderWriter) closes() bool {
	return w.Open != nil && (w.flushing || len(w.Open.data) >= w.target.rollSize || time.Since(w.Open.began) >= w.target.rollEvery)
}

func (w *folderWriter) Cut() (sinks.Cut, error) {
	if err := w.followCommit(); err != nil {
		return sinks.Cut{}, err
	}
	closing := w.inherited
	if w.inherited = nil; w.closes() {
		closing, w.Open = append(closing, w.Open), nil
	}
	for _, file := range closing {
		if err := w.close(file); err != nil {
			return sinks.Cut{}, err
		}
	}
	var cut sinks.Cut
	if o := w.Open; o != nil {
		if piece := o.data[o.stored:]; len(piece) > 0 {
			if err := w.put(o.piece(o.Pieces), piece); err != nil {
				return sinks.Cut{}, err
			}
			o.Pieces, o.Sum, o.stored = o.Pieces+1, crc32.Update(o.Sum, crc32.IEEETable, piece), len(o.data)
		}
		cut.Held = o.Rows
	}
	for _, file := range w.Ready {
		cut.Held += file.Rows
	}
	bookmark, err := json.Marshal(&w.progress)
	cut.Bookmark = string(bookmark)
	return cut, err
}

// followCommit does what the last Cut had to leave until it was committed.
func (w *folderWriter) followCommit() error {
	for _, file := range w.Ready {
		if err := w.publish(file); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: %w", sinks.ErrReopen, err)
		} else if err != nil {
			return err
		}
		w.receipts = append(w.receipts, file.receipt())
	}
	err := w.remove(w.obsolete)
	w.Ready, w.obsolete, w.receipts = nil, w.receipts, nil
	return err
}

func (w *folderWriter) publish(file readyFile) error {
	return w.target.files.Move(w.ctx, w.target.hidden(file.Hidden), storage.Join(w.target.path, file.Name))
}

func (w *folderWriter) close(o *openFile) error {
	w.Files++
	ready := readyFile{Hidden: w.stem(), Name: fileName(time.Now(), w.Series, w.Files, o.Extension), Rows: o.Rows}
	var file bytes.Buffer
	err := o.write(&file, o.blocks)
	if err == nil {
		// The receipt comes first, so that it cannot outlast a file that was deleted together with its folder.
		err = w.put(ready.receipt(), nil)
	}
	if err == nil {
		err = w.put(ready.Hidden, file.Bytes())
	}
	w.Ready, w.obsolete = append(w.Ready, ready), slices.Concat(w.obsolete, o.pieces())
	return err
}

func (w *folderWriter) put(hidden string, content []byte) error {
	return w.target.files.Put(w.ctx, w.target.hidden(hidden), content)
}

// requestsAtOnce is how many pieces are removed at a time.
const requestsAtOnce = 8

func (w *folderWriter) remove(hidden []string) error {
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for _, name := range hidden {
		group.Go(func() error { return w.target.files.Remove(w.ctx, w.target.hidden(name)) })
	}
	return group.Wait()
}

func (*folderWriter) Close() {}
