package file

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"streamer/internal/storage"
	"streamer/sinks"
)

const (
	defaultRollEvery = 5 * time.Minute
	defaultRollSize  = 64 << 20
	// maxRollSize keeps a file, which is made in memory, within what S3 copies in one request.
	maxRollSize = 2 << 30
)

// folder gains a file every so often, from each shard that has rows.
type folder struct {
	place
	rollEvery time.Duration
	rollSize  int
}

func (c *Config) planFolder(p place) (sinks.Sink, error) {
	if storage.OnS3(p.path) {
		p.path = strings.TrimRight(p.path, "/")
	} else {
		p.path = filepath.Clean(p.path)
	}
	switch {
	case p.in.Changes:
		return nil, c.Folder.Errorf("a folder only gains rows, and here a row may replace or delete an earlier one of its key; " +
			"write a file or a table, or take away the key, or give windows emit: final")
	case c.RollEvery.Set() && c.RollEvery.Value <= 0:
		return nil, c.RollEvery.Errorf("roll_every is more than 0")
	case c.RollSize.Set() && (c.RollSize.Value < 1 || c.RollSize.Value > maxRollSize):
		return nil, c.RollSize.Errorf("roll_size is more than 0, and at most 2GB")
	}
	return &folder{p, cmp.Or(c.RollEvery.Value, defaultRollEvery), cmp.Or(int(c.RollSize.Value), defaultRollSize)}, nil
}

func (f *folder) Traits() sinks.Traits {
	return sinks.Traits{Place: sinks.Place{File: f.path}, Appends: true}
}

func (*folder) Prepare(context.Context, int) error { return nil }

// A file's name tells when it was closed, its writer's series, and its number in that.
const namePrefix, nameTime = "part-", "20060102-150405.000"

var namePattern = regexp.MustCompile(`^` + namePrefix + `(\d{8}-\d{6}\.\d{3})-[a-z2-7]+-\d+\.`)

func fileName(closed time.Time, series string, number int, extension string) string {
	return fmt.Sprintf("%s%s-%s-%06d%s", namePrefix, closed.UTC().Format(nameTime), series, number, extension)
}

// FilesSince implements sinks.Folder.
func (f *folder) FilesSince(ctx context.Context, since time.Time) (names []string, err error) {
	files, err := f.files.List(ctx, f.path, namePrefix)
	for _, file := range files {
		name := filepath.Base(file.Path)
		if match := namePattern.FindStringSubmatch(name); match != nil && match[1] >= since.UTC().Format(nameTime) {
			names = append(names, name)
		}
	}
	return names, err
}

// hidden returns the path of what readers of the folder are not to see.
func (f *folder) hidden(name string) string { return storage.Join(f.path, hiddenFolder+"/"+name) }

const hiddenFolder = ".streamer"
