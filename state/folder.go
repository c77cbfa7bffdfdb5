package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A copy of a store is the folder DIR/streamer-UID/FEED/NAME@RANDOM. Whoever uses it has a lock on its file of pages.
// Names only say where to look: it is Summary.Sum that tells whether a copy is of the state at hand.
const (
	pagesFile    = "pages"
	snapshotFile = "snapshot"
	nameEnd      = "@"
)

// KeptIdle is how long a copy that nobody uses is kept.
const KeptIdle = 3 * 24 * time.Hour

// Folder is where the stores of one feed go to disk. Any number of processes, feeds and users may share a Dir.
type Folder struct{ Dir, Feed string }

// root returns the folder of this user's copies, if it exists and is closed to all others. Dir itself is often a
// volume's top, whose rights are not ours to change.
func (f Folder) root(create bool) (string, error) {
	if f.Dir == "" {
		return "", errors.New("there is no cache folder")
	}
	root := filepath.Join(f.Dir, fmt.Sprint("streamer-", os.Geteuid()))
	if create {
		if err := os.MkdirAll(root, 0o700); err != nil {
			return "", err
		}
	}
	info, err := os.Lstat(root)
	if err != nil {
		return "", err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() {
		return "", fmt.Errorf("%s is not a folder of this user's", root)
	}
	if info.Mode().Perm() != 0o700 {
		err = os.Chmod(root, 0o700)
	}
	return root, err
}

// create makes a new copy, and returns its file of pages.
func (f Folder) create(name string) (*os.File, error) {
	root, err := f.root(true)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(root, f.Feed), 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(filepath.Join(root, f.Feed), name+nameEnd)
	if err != nil {
		return nil, err
	}
	file, err := lockCopy(dir)
	if err != nil {
		removeCopy(dir)
	}
	return file, err
}

// lockCopy fails if the copy is in use. The lock is on the open file, so it holds whatever becomes of the folder.
func lockCopy(dir string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, pagesFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		return nil, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return file, nil
}

// removeCopy has no error to return, as what stays is tried again by the next Sweep.
func removeCopy(dir string) {
	_ = os.RemoveAll(dir)
	_ = os.Remove(filepath.Dir(dir)) // if that was the feed's last
}

type storedCopy struct {
	dir, feed, name string
	used            time.Time
}

// copies lists those of all feeds, the newest first.
func (f Folder) copies() (copies []storedCopy) {
	root, err := f.root(false)
	if err != nil {
		return nil
	}
	feeds, _ := os.ReadDir(root)
	for _, feed := range feeds {
		entries, _ := os.ReadDir(filepath.Join(root, feed.Name()))
		for _, entry := range entries {
			name, _, named := strings.Cut(entry.Name(), nameEnd)
			if info, err := entry.Info(); err == nil && named && entry.IsDir() {
				copies = append(copies, storedCopy{filepath.Join(root, feed.Name(), entry.Name()), feed.Name(), name, info.ModTime()})
			}
		}
	}
	slices.SortFunc(copies, func(a, b storedCopy) int { return b.used.Compare(a.used) })
	return copies
}

func (f Folder) removeIdle(needless func(feed, name string, idle time.Duration) bool) {
	for _, c := range f.copies() {
		if !needless(c.feed, c.name, time.Since(c.used)) {
			continue
		}
		if file, err := lockCopy(c.dir); err == nil {
			removeCopy(c.dir)
			_ = file.Close()
		}
	}
}

// Sweep removes copies that are not in use: those of this feed that keep turns down, and those of other feeds after KeptIdle.
func (f Folder) Sweep(keep func(name string, idle time.Duration) bool) {
	f.removeIdle(func(feed, name string, idle time.Duration) bool {
		if feed == f.Feed {
			return !keep(name, idle)
		}
		return idle > KeptIdle
	})
}

// Clear removes the feed's copies that are not in use.
func (f Folder) Clear() { f.Sweep(func(string, time.Duration) bool { return false }) }

// New returns an empty store that goes to disk once it is past its share of the memory. Close it.
func (f Folder) New(name string, memory *Memory) *Store {
	return newStore(memory, &disk{folder: f, name: name})
}

// Open returns the store of that name as its last snapshot has it, or nil. It reads no page.
// The error says why a snapshot that was there has been removed.
func (f Folder) Open(name string, memory *Memory) (store *Store, at Place, damage error) {
	for _, c := range f.copies() {
		if c.feed != f.Feed || c.name != name {
			continue
		}
		file, err := lockCopy(c.dir)
		if err != nil {
			continue
		}
		d := &disk{folder: f, name: name, file: file}
		if store == nil {
			if store, at, err = openSnapshot(memory, d); err == nil {
				continue
			} else if !errors.Is(err, fs.ErrNotExist) {
				damage = err
			}
		}
		d.close(false)
	}
	return store, at, damage
}

func syncFolderOf(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
