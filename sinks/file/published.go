package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// PublishedRows implements sinks.Counter.
func (f *sink) PublishedRows(context.Context) (rows int64, err error) {
	file, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.EqualFold(filepath.Ext(f.path), ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return 0, fmt.Errorf("%s: %w", f.path, err)
		}
	}
	in, quoted := bufio.NewReader(text), false
	for {
		switch b, err := in.ReadByte(); {
		case errors.Is(err, io.EOF) && f.csv:
			return max(rows-1, 0), nil // the header
		case errors.Is(err, io.EOF):
			return rows, nil
		case err != nil:
			return 0, fmt.Errorf("%s: %w", f.path, err)
		case b == '"' && f.csv:
			quoted = !quoted
		case b == '\n' && !quoted:
			rows++
		}
	}
}
