package file

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"streamer/internal/storage"
	"streamer/sinks"
)

func randomID() string { return strings.ToLower(rand.Text()[:10]) }

// hiddenPrefix begins with a dot, for readers that look into every folder.
func hiddenPrefix(series string) string { return "." + series + "-" }

// Open takes over what the bookmark tells of. After a rebuild, that has a line for each shard of the last generation.
func (f *folder) Open(ctx context.Context, shard sinks.Shard) (sinks.Writer, error) {
	w := &folderWriter{ctx: ctx, target: f, encoder: f.format.newEncoder(), progress: progress{Format: bookmarkFormat, Series: randomID()}}
	var earlier []progress
	found := map[string]storage.Info{}
	for line := range strings.Lines(shard.Bookmark) {
		var p progress
		if !strings.HasPrefix(line, "{") {
			continue // the step has written a file before
		} else if err := json.Unmarshal([]byte(line), &p); err != nil || p.Format != bookmarkFormat {
			return nil, fmt.Errorf("the checkpoint tells of %s in a way that only a newer streamer reads; use that", f.path)
		}
		files, err := f.files.List(ctx, storage.Join(f.path, hiddenFolder), hiddenPrefix(p.Series))
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			found[filepath.Base(file.Path)] = file
		}
		earlier = append(earlier, p)
	}
	if len(earlier) == 0 {
		return w, nil
	}
	w.Series, w.Files = earlier[0].Series, earlier[0].Files
	lost, err := w.inherit(earlier, found)
	if err == nil && (lost > 0 || len(found) > 0) {
		// If the shard is still ours, no later owner has stored or removed any of what was found.
		err = shard.Confirm(ctx)
	}
	if err == nil && lost > 0 {
		err = shard.Lose(fmt.Sprintf("%d committed rows were waiting for their file in %s, and are not there",
			lost, storage.Join(f.path, hiddenFolder)),
			"run where that folder is as the last process left it; every process of a feed must reach the same folder")
	}
	if err != nil {
		return nil, err
	}
	return w, w.remove(slices.Collect(maps.Keys(found)))
}

// inherit publishes the files that are ready, and reads those that are open. It takes what they are made of out of found,
// and returns how many of their rows are not there.
func (w *folderWriter) inherit(earlier []progress, found map[string]storage.Info) (lost int64, err error) {
	for _, p := range earlier {
		for _, file := range p.Ready {
			_, hasReceipt := found[file.receipt()]
			err := w.publish(file)
			if errors.Is(err, fs.ErrNotExist) && !hasReceipt {
				_, err = w.target.files.Stat(w.ctx, storage.Join(w.target.path, file.Name))
			}
			if errors.Is(err, fs.ErrNotExist) && !hasReceipt {
				lost += file.Rows
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return 0, err
			}
			w.receipts = append(w.receipts, file.receipt())
			delete(found, file.receipt())
			delete(found, file.Hidden)
		}
		if p.Open == nil {
			continue
		}
		switch whole, err := w.read(p.Open, found); {
		case err != nil:
			return 0, err
		case whole:
			w.inherited = append(w.inherited, p.Open)
		default:
			lost += p.Open.Rows
		}
	}
	return lost, nil
}

// read loads the pieces of a file, and reports whether they are as they were stored. If so, it takes them out of found.
func (w *folderWriter) read(o *openFile, found map[string]storage.Info) (whole bool, err error) {
	names := o.pieces()
	if slices.ContainsFunc(names, func(name string) bool { return found[name].Path == "" }) {
		return false, nil
	}
	for _, name := range names {
		piece, err := storage.ReadAll(w.ctx, w.target.files, found[name])
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		o.data = append(o.data, piece...)
	}
	if crc32.ChecksumIEEE(o.data) != o.Sum {
		return false, nil
	}
	for _, name := range names {
		delete(found, name)
	}
	return true, nil
}
