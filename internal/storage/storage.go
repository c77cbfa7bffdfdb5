// Package storage reads and writes files, on a disk or on S3.
package storage

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"time"
)

// Files is a place for files. A path is a local one, or s3://BUCKET/KEY. The error of a missing file matches fs.ErrNotExist.
type Files interface {
	Stat(ctx context.Context, path string) (Info, error)
	// List returns the files in a folder whose names have a prefix. A folder that is missing has none.
	List(ctx context.Context, folder, prefix string) ([]Info, error)
	Open(ctx context.Context, file Info) (Content, error)
	// Put stores a file, and its folder, durably. A crash may leave a part of it.
	Put(ctx context.Context, path string, content []byte) error
	// Move gives a file another name, under which it appears whole or not at all. A crash may leave it under both.
	Move(ctx context.Context, from, to string) error
	// MoveIn is Move for a file on the local disk, which the caller removes if it is still there.
	MoveIn(ctx context.Context, local, to string) error
	// Remove passes over a file that is missing.
	Remove(ctx context.Context, path string) error
}

// Info is one version of a file.
type Info struct {
	Path     string
	Size     int64
	Modified time.Time
	// Tag changes with the content of a file on S3.
	Tag string
}

// Content is an open file.
type Content interface {
	io.ReaderAt
	io.Closer
}

const s3Scheme = "s3://"

// OnS3 reports whether a path names something on S3.
func OnS3(path string) bool { return strings.HasPrefix(path, s3Scheme) }

// Resolve returns a path that is relative to dir, unless it is absolute or on S3.
func Resolve(dir, path string) string {
	if OnS3(path) || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// Join returns the path of something in a folder.
func Join(folder, name string) string {
	if OnS3(folder) {
		return strings.TrimSuffix(folder, "/") + "/" + name
	}
	return filepath.Join(folder, name)
}

// Of returns the place that a path is in. s3 may be nil where no service is to be used, and whatever is then asked of it fails.
func Of(path string, s3 *S3) (Files, error) {
	if !OnS3(path) {
		return Disk{}, nil
	}
	_, _, err := splitPath(path)
	return s3, err
}

// ReadAll returns the content of a file.
func ReadAll(ctx context.Context, files Files, file Info) ([]byte, error) {
	content, err := files.Open(ctx, file)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data := make([]byte, file.Size)
	_, err = io.ReadFull(io.NewSectionReader(content, 0, file.Size), data)
	return data, err
}
