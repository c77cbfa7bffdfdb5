package test_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// listedPackages returns the packages in the first column of ARCHITECTURE.md's tables of them, in order.
func listedPackages(t *testing.T) (names []string) {
	text, err := os.ReadFile("ARCHITECTURE.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range regexp.MustCompile(`(?m)^\| Package \|.*\n(\|.*\n)+`).FindAllString(string(text), -1) {
		for row := range strings.Lines(table) {
			for _, name := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(strings.Split(row, "|")[1], -1) {
				names = append(names, name[1])
			}
		}
	}
	return names
}

// ownImports returns what each package imports of this module, apart from its tests.
func ownImports(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || path != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || filepath.Dir(path) == "test":
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		own := imports[filepath.Dir(path)]
		for _, spec := range file.Imports {
			if name, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "streamer/"); ok &&
				!strings.HasSuffix(path, "_test.go") && !slices.Contains(own, name) {
				own = append(own, name)
			}
		}
		imports[filepath.Dir(path)] = own
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}

func TestImportsRunOneWay(t *testing.T) {
	t.Chdir("..")
	listed, imports := listedPackages(t), ownImports(t)
	for i, name := range listed {
		if _, exists := imports[name]; !exists {
			t.Errorf("ARCHITECTURE.md lists %s, which is no package, or lists it twice", name)
		}
		for _, imported := range imports[name] {
			if slices.Contains(listed[i:], imported) {
				t.Errorf("%s imports %s, which ARCHITECTURE.md lists after it", name, imported)
			}
		}
		delete(imports, name)
	}
	for name := range imports {
		t.Errorf("add %s to ARCHITECTURE.md, after all that it imports", name)
	}
}

func TestOnlyTheRegistrationImportsASink(t *testing.T) {
	t.Chdir("..")
	const registration = "sinks/kinds"
	registered := 0
	for name, imports := range ownImports(t) {
		for _, imported := range imports {
			switch kind, _, _ := strings.Cut(strings.TrimPrefix(imported, "sinks/"), "/"); {
			case !strings.HasPrefix(imported, "sinks/") || imported == registration:
			case name == registration:
				registered++
			case name != "sinks/"+kind && !strings.HasPrefix(name, "sinks/"+kind+"/"):
				t.Errorf("%s imports %s; use the interfaces of package sinks", name, imported)
			}
		}
	}
	if registered == 0 {
		t.Errorf("%s imports no sink, so this test looks in the wrong place", registration)
	}
}
