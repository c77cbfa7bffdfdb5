package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// filesOf returns the pattern of the broker's files of some topics.
func (s *stack) filesOf(topics string) string { return s.path("kafka/" + topics + "-*/*.log") }

// evict writes files to the disk and drops them from the page cache, with GNU dd, which needs no privilege for that.
func evict(pattern string) error {
	files, _ := filepath.Glob(pattern)
	if len(files) == 0 {
		return fmt.Errorf("there are no files %s", pattern)
	}
	for _, file := range files {
		said, err := exec.Command("dd", "of="+file, "oflag=nocache", "conv=notrunc,nocreat,fdatasync", "count=0", "status=none").CombinedOutput()
		if _, gone := os.Stat(file); err != nil && !errors.Is(gone, fs.ErrNotExist) {
			return fmt.Errorf("dd: %w: %s", err, said)
		}
	}
	return nil
}
