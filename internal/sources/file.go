package sources

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"

	"streamer/internal/batch"
	"streamer/internal/spec"
	"streamer/schemas"
	"streamer/schemas/avro"
)

// File is a planned file source: one file, or all that a glob matches.
type File struct {
	cfg      FileConfig
	format   string
	parts    []filePart
	ports    batch.Schema
	options  schemas.TextOptions
	dialect  schemas.Dialect
	encoding encoding.Encoding
	doubts   []string // see Source.DoubtfulPorts

	layout *avro.Layout
	fields batch.Schema // the ports as an Avro file has them, before they take their declared types
}

type filePart struct {
	path     string
	size     int64
	modified time.Time
}

// PlanFile finds the files and their ports, reading only the start of each. A relative path starts at dir.
func PlanFile(cfg FileConfig, dir string, zone *time.Location) (*File, error) {
	f := &File{cfg: cfg, ports: cfg.declaredPorts(), options: cfg.textOptions(zone)}
	var err error
	if f.dialect, err = cfg.dialect(); err != nil {
		return nil, err
	}
	if f.encoding, err = cfg.encoding(); err != nil {
		return nil, err
	}
	if err = f.findParts(dir); err != nil {
		return nil, err
	}
	if f.format == FormatAvro {
		err = f.planAvro()
	} else if err = f.planText(); err == nil && !cfg.Verbatim {
		f.ports, err = cfg.withUnits(f.ports)
	}
	if _, placed := errors.AsType[*spec.Problem](err); placed {
		return nil, err
	} else if err != nil {
		return nil, cfg.File.Errorf("%v", err)
	}
	return f, nil
}

var globCharacters = regexp.MustCompile(`[*?[]`)

func (f *File) findParts(dir string) error {
	name := f.cfg.File
	if name.Value == "" {
		return f.cfg.Pos.Errorf("needs a file, such as {file: orders.csv}")
	}
	path, pattern := name.Value, name.Value
	if !filepath.IsAbs(path) {
		path, pattern = filepath.Join(dir, path), filepath.Join(globCharacters.ReplaceAllString(dir, "[$0]"), path)
	}
	paths := []string{path}
	if _, err := os.Stat(path); err != nil && globCharacters.MatchString(name.Value) {
		if paths, err = filepath.Glob(pattern); err != nil {
			return name.Errorf("%s is not a valid glob; use *, ? and [a-z]", name.Value)
		}
		// As in a shell, * passes over hidden files, such as the locks of editors.
		paths = slices.DeleteFunc(paths, func(match string) bool {
			return strings.HasPrefix(filepath.Base(match), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
		})
		slices.Sort(paths)
	}
	for _, match := range paths {
		info, err := os.Stat(match)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return name.Errorf("there is no file %s", match)
		case err != nil:
			return name.Errorf("%v", err)
		case info.IsDir() && match != path:
			continue
		case info.IsDir():
			return name.Errorf("%s is a folder; name its files, as in %s", match, filepath.Join(name.Value, "*.csv"))
		case !info.Mode().IsRegular():
			return name.Errorf("%s is a pipe or a device, which cannot be read twice; save it to a file first", match)
		}
		format, err := f.cfg.formatOf(match)
		if err != nil {
			return err
		}
		if len(f.parts) > 0 && format != f.format {
			return name.Errorf("%s is %s but %s is %s; narrow the glob to one format", f.parts[0].path, f.format, match, format)
		}
		f.format, f.parts = format, append(f.parts, filePart{match, info.Size(), info.ModTime()})
	}
	if len(f.parts) == 0 {
		return name.Errorf("no file matches %s", path)
	}
	return nil
}

// Ports lists the ports.
func (f *File) Ports() batch.Schema { return f.ports }

// Format returns FormatCSV, FormatJSON or FormatAvro.
func (f *File) Format() string { return f.format }

// TextReader reads the strings of a port as the file's cells of other types are read.
func (f *File) TextReader(port string) batch.TextReader { return f.options.Reader(port) }

// Path returns the path of the file whose rows have this Partition.
func (f *File) Path(number int32) string { return f.parts[number].path }

// Includes reports whether a path leads to one of the files.
func (f *File) Includes(path string) bool {
	other, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(f.parts, func(part filePart) bool {
		own, err := os.Stat(part.path)
		return err == nil && os.SameFile(own, other)
	})
}

// Fingerprint sums up the files' names, sizes and times. A saved Position holds only while it stays the same.
func (f *File) Fingerprint() string {
	sum := sha256.New()
	for _, part := range f.parts {
		fmt.Fprintf(sum, "%q %d %d\n", filepath.Base(part.path), part.size, part.modified.UnixMicro())
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

// partBytes is the content of one file, unzipped.
type partBytes struct {
	io.Reader
	io.Closer
}

type countingReader struct {
	io.Reader
	count *atomic.Int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count.Add(int64(n))
	return n, err
}

// open adds to count the bytes that are read from the disk.
func (p filePart) open(count *atomic.Int64) (io.ReadCloser, error) {
	file, err := os.Open(p.path)
	if err != nil {
		return nil, err
	}
	content := partBytes{countingReader{file, count}, file}
	if isGzip(p.path) && p.size > 0 {
		if content.Reader, err = gzip.NewReader(content.Reader); err != nil {
			file.Close()
			return nil, fmt.Errorf("%s is not gzipped, though its name ends in .gz", p.path)
		}
	}
	return content, nil
}

// eachStart lets visit read the start of every file.
func (f *File) eachStart(visit func(path string, content io.Reader) error) error {
	for _, part := range f.parts {
		content, err := part.open(new(atomic.Int64))
		if err != nil {
			return err
		}
		err = visit(part.path, content)
		content.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
