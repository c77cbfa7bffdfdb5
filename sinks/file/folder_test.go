package file

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"streamer/internal/batch/batchtest"
	"streamer/internal/connect"
	"streamer/internal/storage"
	"streamer/sinks"
	"streamer/test/testenv/s3mock"
)

var errKilled, errFenced = errors.New("killed"), errors.New("fenced")

// mortal fails every change from some point on, as a process that is killed makes none.
type mortal struct {
	storage.Files
	dies func() bool
}

func (m mortal) Put(ctx context.Context, path string, content []byte) error {
	if m.dies() {
		return errors.Join(m.Files.Put(ctx, path, content[:len(content)/2]), errKilled)
	}
	return m.Files.Put(ctx, path, content)
}

func (m mortal) Move(ctx context.Context, from, to string) error {
	if m.dies() {
		return errKilled
	}
	return m.Files.Move(ctx, from, to)
}

// folderFeed stands in for the engine, and for a reader that takes each file away.
type folderFeed struct {
	t         *testing.T
	folder    *folder
	bookmark  string
	committed []string
	taken     []string
	next      int
}

func newFolderFeed(t *testing.T, path string, connected *connect.Services, fields string) *folderFeed {
	sink, err := plan(t, "", connected, fmt.Sprintf("folder: %q, format: csv, %s", path, fields), sinks.Input{Ports: batchtest.Ports(t, "n bigint")})
	must(t, err)
	return &folderFeed{t: t, folder: sink.(*folder)}
}

func (f *folderFeed) open() sinks.Writer {
	f.t.Helper()
	w, err := f.folder.Open(f.t.Context(), owner(f.bookmark))
	must(f.t, err)
	return w
}

// cut writes some new rows, and returns what commits them.
func (f *folderFeed) cut(w sinks.Writer, count int) (commit func(), err error) {
	var lines []string
	for range count {
		f.next++
		lines = append(lines, fmt.Sprintln(f.next))
		write(f.t, w, batchtest.Rows(f.t, f.folder.in.Ports, fmt.Sprintf(`{"n":%d}`, f.next)))
	}
	cut, err := w.Cut()
	return func() { f.bookmark, f.committed = cut.Bookmark, append(f.committed, lines...) }, err
}

func (f *folderFeed) commit(w sinks.Writer, count int) {
	f.t.Helper()
	commit, err := f.cut(w, count)
	must(f.t, err)
	commit()
}

func (f *folderFeed) take() {
	ctx, files := f.t.Context(), f.folder.files
	found, err := files.List(ctx, f.folder.path, "")
	must(f.t, err)
	for _, file := range found {
		text, err := storage.ReadAll(ctx, files, file)
		must(f.t, errors.Join(err, files.Remove(ctx, file.Path)))
		f.taken = append(f.taken, slices.Collect(strings.Lines(string(text)))[1:]...)
	}
}

func (f *folderFeed) finish() {
	f.t.Helper()
	w := f.open()
	for w.(sinks.Roller).Flush(); w.(sinks.Roller).Due(); {
		f.commit(w, 0)
	}
	if f.take(); !slices.Equal(slices.Sorted(slices.Values(f.taken)), slices.Sorted(slices.Values(f.committed))) {
		f.t.Errorf("the files had %q, want %q", f.taken, f.committed)
	}
	if left, err := f.folder.files.List(f.t.Context(), storage.Join(f.folder.path, hiddenFolder), ""); err != nil || len(left) > 0 {
		f.t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestAReaderThatTakesFilesAwayGetsEachRowOnce(t *testing.T) {
	for _, path := range []string{t.TempDir(), "s3://" + s3mock.Bucket + "/orders"} {
		f, random := newFolderFeed(t, path, s3mock.Start(t).Services, "roll_size: 60B"), rand.New(rand.NewPCG(1, 2))
		sound := f.folder.files
		f.commit(f.open(), 0)
		var frozen []func() error
		for range 60 {
			f.folder.files = mortal{sound, func() bool { return random.IntN(12) == 0 }}
			bookmark := f.bookmark
			w, err := f.folder.Open(t.Context(), owner(bookmark))
			for commits := random.IntN(5); err == nil && commits > 0; commits-- {
				var commit func()
				if commit, err = f.cut(w, random.IntN(3)); err == nil {
					commit()
				}
			}
			if f.folder.files = sound; err != nil && !errors.Is(err, errKilled) {
				t.Fatal(err)
			} else if err == nil {
				// It wakes either before its next commit, or before it has opened the folder.
				frozen = append(frozen, func() error { _, err := f.cut(w, 2); return err }, func() error {
					fenced := owner(bookmark)
					fenced.Confirm = func(context.Context) error { return errFenced }
					_, err := f.folder.Open(t.Context(), fenced)
					return err
				})
			}
			if f.take(); len(frozen) > 4 {
				at := random.IntN(len(frozen))
				if err := frozen[at](); err != nil && !errors.Is(err, sinks.ErrReopen) && !errors.Is(err, errFenced) {
					t.Fatal(err)
				}
				frozen = slices.Delete(frozen, at, at+1)
			}
		}
		if f.finish(); len(f.committed) < 50 {
			t.Errorf("only %d rows were committed", len(f.committed))
		}
	}
}

func TestRowsThatAreMissingFromTheFolderAreNotPassedOver(t *testing.T) {
	for _, fields := range []string{"roll_size: 1B", "roll_every: 1h"} {
		f := newFolderFeed(t, t.TempDir(), nil, fields)
		f.commit(f.open(), 3)
		elsewhere := newFolderFeed(t, t.TempDir(), nil, fields)
		if _, err := elsewhere.folder.Open(t.Context(), owner(f.bookmark)); !errors.Is(err, errLoss) ||
			!strings.Contains(err.Error(), "3 committed rows") {
			t.Errorf("%s: another folder gave %v", fields, err)
		}
		f.finish()
	}
	f := newFolderFeed(t, t.TempDir(), nil, "roll_every: 1h")
	f.commit(f.open(), 1)
	pieces, _ := filepath.Glob(f.folder.hidden(".*"))
	must(t, os.WriteFile(pieces[0], nil, 0o600))
	if _, err := f.folder.Open(t.Context(), owner(f.bookmark)); !errors.Is(err, errLoss) {
		t.Errorf("a piece that is cut short gave %v", err)
	}
}

func TestRowsOfAnEarlierOwnerKeepTheirLayout(t *testing.T) {
	dir := t.TempDir()
	old := newFolderFeed(t, dir, nil, "line_end: crlf")
	old.commit(old.open(), 1)
	f := newFolderFeed(t, dir, nil, "line_end: lf")
	f.bookmark, f.committed, f.next = old.bookmark, []string{"1\r\n"}, 1
	f.commit(f.open(), 1)
	f.finish()
}
