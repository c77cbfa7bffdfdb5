package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"streamer/internal/retry"
)

// readTimeout ends a read whose reply has stalled.
const readTimeout = 2 * time.Minute

// S3 is a service that speaks S3's protocol. It waits out failures, and is safe for concurrent use.
type S3 struct {
	client func() (*minio.Client, error)
}

// NewS3 returns a service whose client is asked for at each use.
func NewS3(client func() (*minio.Client, error)) *S3 { return &S3{client} }

// ErrOffline is the error of S3 in a run that has no services.
var ErrOffline = errors.New("this command does not read S3")

func splitPath(path string) (bucket, key string, err error) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(path, s3Scheme), "/")
	if strings.ContainsAny(bucket, ":@") || s3utils.CheckValidBucketName(bucket) != nil {
		// The path is not quoted, as it may hold a password.
		return "", "", errors.New("a path on S3 is s3://BUCKET/KEY; give the service's address and its keys under connections, as s3")
	}
	return bucket, key, nil
}

// do tries a request until it succeeds, or is refused.
func (s *S3) do(ctx context.Context, path string, try func(client *minio.Client, bucket, key string) error) error {
	if s == nil {
		return ErrOffline
	}
	bucket, key, err := splitPath(path)
	if err != nil {
		return err
	}
	client, err := s.client()
	if err != nil {
		return retry.Permanent(err)
	}
	return retry.Do(ctx, "s3", func() error {
		err := try(client, bucket, key)
		switch reply := minio.ToErrorResponse(err); {
		case err == nil:
			return nil
		case reply.Code == minio.NoSuchKey:
			return retry.Permanent(&fs.PathError{Op: "find", Path: path, Err: fs.ErrNotExist})
		case reply.StatusCode/100 == 3 || reply.StatusCode/100 == 4 && !passes(reply):
			return retry.Permanent(fmt.Errorf("S3 refuses %s: %s (%s)", path, strings.TrimSuffix(reply.Message, "."), reply.Code))
		case retry.IsPermanent(err):
			return err
		}
		return fmt.Errorf("%s: %s", path, err.Error()) // not wrapped, as a lost connection may be an io.EOF
	})
}

func passes(reply minio.ErrorResponse) bool {
	return slices.Contains([]int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}, reply.StatusCode) ||
		slices.Contains([]string{"RequestTimeout", "BadDigest", "IncompleteBody"}, reply.Code)
}

func infoOf(bucket string, object minio.ObjectInfo) Info {
	// A listing has milliseconds, and a header does not.
	return Info{s3Scheme + bucket + "/" + object.Key, object.Size, object.LastModified.Truncate(time.Second), object.ETag}
}

// Stat implements Files.
func (s *S3) Stat(ctx context.Context, path string) (file Info, err error) {
	err = s.do(ctx, path, func(client *minio.Client, bucket, key string) error {
		object, err := client.StatObject(ctx, bucket, key, minio.StatObjectOptions{})
		file = infoOf(bucket, object)
		return err
	})
	return file, err
}

// List implements Files.
func (s *S3) List(ctx context.Context, folder, prefix string) ([]Info, error) {
	return s.list(ctx, Join(folder, prefix), false)
}

func (s *S3) list(ctx context.Context, prefix string, deep bool) (files []Info, err error) {
	err = s.do(ctx, prefix, func(client *minio.Client, bucket, key string) error {
		files = nil
		for object := range client.ListObjectsIter(ctx, bucket, minio.ListObjectsOptions{Prefix: key, Recursive: deep}) {
			if object.Err != nil {
				return object.Err
			} else if !strings.HasSuffix(object.Key, "/") {
				files = append(files, infoOf(bucket, object))
			}
		}
		return ctx.Err() // the listing ends in silence then
	})
	return files, err
}

// Glob returns the files that match a pattern of path.Match, by name.
func (s *S3) Glob(ctx context.Context, pattern string) ([]Info, error) {
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, err
	}
	fixed := strings.IndexAny(pattern+"*", `*?[\`)
	files, err := s.list(ctx, pattern[:fixed], strings.Contains(pattern[fixed:], "/"))
	slices.SortFunc(files, func(a, b Info) int { return strings.Compare(a.Path, b.Path) })
	return slices.DeleteFunc(files, func(file Info) bool {
		matches, _ := path.Match(pattern, file.Path)
		return !matches
	}), err
}

// Open implements Files. Each read is a request, which fails once the file has been replaced.
func (s *S3) Open(ctx context.Context, file Info) (Content, error) { return object{ctx, s, file}, nil }

type object struct {
	ctx context.Context
	s3  *S3
	Info
}

func (object) Close() error { return nil }

func (o object) ReadAt(into []byte, offset int64) (int, error) {
	size := max(min(int64(len(into)), o.Size-offset), 0)
	if size > 0 {
		if err := o.s3.do(o.ctx, o.Path, func(client *minio.Client, bucket, key string) error {
			return o.fetch(client, bucket, key, into[:size], offset)
		}); err != nil {
			return 0, err
		}
	}
	if size < int64(len(into)) {
		return int(size), io.EOF
	}
	return len(into), nil
}

func (o object) fetch(client *minio.Client, bucket, key string, into []byte, offset int64) error {
	ctx, cancel := context.WithTimeout(o.ctx, readTimeout)
	defer cancel()
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+int64(len(into))-1); err != nil {
		return retry.Permanent(err)
	}
	body, found, _, err := minio.Core{Client: client}.GetObject(ctx, bucket, key, options)
	if err != nil {
		return err
	}
	defer body.Close()
	if found.ETag != o.Tag {
		return retry.Permanent(fmt.Errorf("%s was replaced while it was read; run again", o.Path))
	}
	_, err = io.ReadFull(body, into)
	return err
}

var checkedUpload = minio.PutObjectOptions{SendContentMd5: true}

// Put implements Files.
func (s *S3) Put(ctx context.Context, path string, content []byte) error {
	return s.do(ctx, path, func(client *minio.Client, bucket, key string) error {
		_, err := client.PutObject(ctx, bucket, key, bytes.NewReader(content), int64(len(content)), checkedUpload)
		return err
	})
}

// Move implements Files, within one bucket.
func (s *S3) Move(ctx context.Context, from, to string) error {
	_, target, err := splitPath(to)
	if err == nil {
		err = s.do(ctx, from, func(client *minio.Client, bucket, key string) error {
			copied, err := client.CopyObject(ctx, minio.CopyDestOptions{Bucket: bucket, Object: target},
				minio.CopySrcOptions{Bucket: bucket, Object: key})
			// S3 may send status 200, and then an error.
			if err == nil && copied.ETag == "" {
				return errors.New("the copy has failed")
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	return s.Remove(ctx, from)
}

// MoveIn implements Files.
func (s *S3) MoveIn(ctx context.Context, local, to string) error {
	return s.do(ctx, to, func(client *minio.Client, bucket, key string) error {
		_, err := client.FPutObject(ctx, bucket, key, local, checkedUpload)
		return err
	})
}

// Remove implements Files.
func (s *S3) Remove(ctx context.Context, path string) error {
	return unlessMissing(s.do(ctx, path, func(client *minio.Client, bucket, key string) error {
		return client.RemoveObject(ctx, bucket, key, minio.RemoveObjectOptions{})
	}))
}
