package storage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Disk is the machine's file system.
type Disk struct{}

// Stat implements Files.
func (Disk) Stat(_ context.Context, path string) (Info, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	}
	return Info{Path: path, Size: info.Size(), Modified: info.ModTime()}, nil
}

// List implements Files.
func (d Disk) List(ctx context.Context, folder, prefix string) (files []Info, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.IsDir() || !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if file, err := d.Stat(ctx, filepath.Join(folder, entry.Name())); err == nil {
			files = append(files, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, unlessMissing(err)
}

// Open implements Files.
func (Disk) Open(_ context.Context, file Info) (Content, error) { return os.Open(file.Path) }

// Put implements Files.
func (Disk) Put(_ context.Context, path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close(), syncFolderOf(path))
}

// Move implements Files.
func (Disk) Move(_ context.Context, from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncFolderOf(to)
}

// MoveIn implements Files.
func (d Disk) MoveIn(ctx context.Context, local, to string) error { return d.Move(ctx, local, to) }

// Remove implements Files.
func (Disk) Remove(_ context.Context, path string) error { return unlessMissing(os.Remove(path)) }

func syncFolderOf(path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	// Some shared file systems cannot sync a folder, and have no need to.
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
