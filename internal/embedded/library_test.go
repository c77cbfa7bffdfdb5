package embedded

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// fakeNPM puts an npm on PATH that runs script, where $ARCHIVE is a package
// holding the library. It returns that package's integrity.
func fakeNPM(t *testing.T, script string) string {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, name := range []string{"index.js", libraryFile} {
		check(files.WriteHeader(&tar.Header{Name: "package/" + name, Size: int64(len(name))}))
		must(io.WriteString(files, name))
	}
	check(files.Close())
	check(zipped.Close())

	bin := t.TempDir()
	check(os.WriteFile(filepath.Join(bin, "lib.tgz"), archive.Bytes(), 0o644))
	check(os.WriteFile(filepath.Join(bin, "npm"), []byte("#!/bin/sh\n"+script), 0o755))
	t.Setenv("ARCHIVE", filepath.Join(bin, "lib.tgz"))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	hash := sha512.Sum512(archive.Bytes())
	return "sha512-" + base64.StdEncoding.EncodeToString(hash[:])
}

func TestLibraryIsFetchedOnce(t *testing.T) {
	// Moving the archive makes a second fetch fail.
	pkg := npmPackage{"lib", fakeNPM(t, `mv "$ARCHIVE" . && echo lib.tgz`)}
	dir := t.TempDir()
	var installs sync.WaitGroup
	for range 3 {
		installs.Go(func() {
			path, err := pkg.install(t.Context(), dir, io.Discard)
			if content, _ := os.ReadFile(path); err != nil || string(content) != libraryFile {
				t.Errorf("library = %q, error = %v", content, err)
			}
		})
	}
	installs.Wait()
}

func TestFailedFetchInstallsNothing(t *testing.T) {
	for _, c := range []struct{ name, script, want string }{
		{"changed archive", `cp "$ARCHIVE" . && echo extra >>lib.tgz && echo lib.tgz`, "so it was not used"},
		{"npm fails", `echo no network >&2; exit 1`, "no network"},
		{"no npm", "", "install Node.js, or unpack libchdb.so from the npm package lib@"},
	} {
		t.Run(c.name, func(t *testing.T) {
			pkg, dir := npmPackage{"lib", fakeNPM(t, c.script)}, t.TempDir()
			if c.script == "" {
				t.Setenv("PATH", dir)
			}
			if _, err := pkg.install(t.Context(), dir, io.Discard); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("error = %v, want %q in it", err, c.want)
			}
			if left := must(os.ReadDir(dir)); len(left) > 1 || len(left) == 1 && left[0].Name() != "lock" {
				t.Errorf("the folder holds %v", left)
			}
		})
	}
}
