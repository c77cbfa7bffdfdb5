package test_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"streamer/operators"
)

// Whatever differs between operators, they declare: see operators.Config.
func TestOnlyOperatorsTellOperatorsApart(t *testing.T) {
	t.Chdir("..")
	names, configs := []string{"source", "target"}, []string(nil)
	for field := range reflect.TypeFor[operators.Registry]().Fields() {
		names, configs = append(names, field.Tag.Get("yaml")), append(configs, field.Type.Elem().Name())
	}
	operator, name := `\b[Oo]perator(\.[Nn]ame)?\b`, `"(`+strings.Join(names, "|")+`)"`
	tellsApart := regexp.MustCompile(strings.Join([]string{
		operator + ` [!=]==? ` + name, name + `.*\.` + operator, `switch .*\.` + operator + ` \{`, `\[\w+\.Operator\]`,
		`operators\.(` + strings.Join(configs, "|") + `)\b`,
	}, "|"))
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch extension := filepath.Ext(path); {
		case err != nil:
			return err
		case path == "operators":
			return fs.SkipDir
		case extension != ".go" && extension != ".js" || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		text, err := os.ReadFile(path)
		for _, found := range tellsApart.FindAll(text, -1) {
			t.Errorf("%s asks which operator a step has: %s", path, found)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
