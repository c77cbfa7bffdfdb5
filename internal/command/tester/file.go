// Package tester runs the cases in the test file beside a topology: rows in, rows and errors expected.
package tester

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/spec"
)

// document is a test file.
type document struct {
	Pos   spec.Pos
	Types spec.Map[spec.Map[spec.Value[batch.Type]]] `yaml:"types"`
	Setup setup                                      `yaml:",inline"`
	Cases []testCase                                 `yaml:"cases"`
}

// setup is what a case runs with. The file's own holds for every case, as far as the case does not say otherwise.
type setup struct {
	Params spec.Map[spec.Text] `yaml:"params"`
	Now    spec.Text           `yaml:"now"`
	Given  spec.Map[given]     `yaml:"given"`
}

type testCase struct {
	Name   spec.Text          `yaml:"name" required:"true"`
	Setup  setup              `yaml:",inline"`
	Expect spec.Map[expected] `yaml:"expect"`
	Fails  spec.Text          `yaml:"fails"`
	Vary   bool               `yaml:"vary" default:"true"`
}

// given is the rows of a source or a lookup, or a file that holds them.
type given struct {
	Pos  spec.Pos
	File spec.Text
	Rows []row
}

func (g *given) Forms() []any { return []any{&g.File, &g.Rows} }

// expected is the rows of a step: a list in any order, or {in_order: list}.
type expected struct {
	Pos     spec.Pos
	Rows    []row
	Ordered struct {
		Rows []row `yaml:"in_order" required:"true"`
	}
}

func (e *expected) Forms() []any { return []any{&e.Rows, &e.Ordered} }

func (e *expected) rows() (rows []row, ordered bool) {
	if e.Ordered.Rows != nil {
		return e.Ordered.Rows, true
	}
	return e.Rows, false
}

type row = spec.Value[spec.Map[value]]

// value is any YAML value. One of its forms is set.
type value struct {
	Pos  spec.Pos
	Text spec.Text
	List []value
	Map  spec.Map[value]
}

func (v *value) Forms() []any { return []any{&v.Text, &v.List, &v.Map} }

func (v *value) isNull() bool {
	return v.Text.Set() && !v.Text.Quoted() && (strings.EqualFold(v.Text.Value, "null") || v.Text.Value == "~")
}

// appendJSON keeps the digits of a number as they were written.
func (v *value) appendJSON(dst []byte) []byte {
	text := []byte(v.Text.Value)
	switch {
	case v.isNull():
		return append(dst, "null"...)
	case v.List != nil:
		dst = append(dst, '[')
		for i, item := range v.List {
			dst = item.appendJSON(appendComma(dst, i))
		}
		return append(dst, ']')
	case v.Map != nil:
		return appendObject(dst, v.Map)
	case !v.Text.Quoted() && json.Valid(text) && !strings.ContainsAny(v.Text.Value, "\"[{ \n"):
		return append(dst, text...)
	}
	return batch.AppendJSONString(dst, text)
}

func appendObject(dst []byte, fields spec.Map[value]) []byte {
	dst = append(dst, '{')
	for i, field := range fields {
		dst = batch.AppendJSONString(appendComma(dst, i), []byte(field.Key.Value))
		dst = field.Value.appendJSON(append(dst, ':'))
	}
	return append(dst, '}')
}

func appendComma(dst []byte, item int) []byte {
	if item == 0 {
		return dst
	}
	return append(dst, ',')
}

const testMark = ".test"

// Topologies returns the topologies that paths name, each once. A test file names the topology beside it.
func Topologies(paths []string) (topologies []string) {
	for _, path := range paths {
		extension := filepath.Ext(path)
		if path = strings.TrimSuffix(strings.TrimSuffix(path, extension), testMark) + extension; !slices.Contains(topologies, path) {
			topologies = append(topologies, path)
		}
	}
	return topologies
}

func testFileOf(topology string) string {
	extension := filepath.Ext(topology)
	return strings.TrimSuffix(topology, extension) + testMark + extension
}

func readDocument(path string) (*document, error) {
	data, err := spec.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &spec.Problem{Message: fmt.Sprintf("there is no %s; write the topology's cases there, as streamer test --help shows", path)}
	} else if err != nil {
		return nil, &spec.Problem{Message: err.Error()}
	}
	doc := &document{}
	if err := spec.Decode(path, data, doc, nil); err != nil {
		return nil, err
	}
	if len(doc.Cases) == 0 {
		return nil, doc.Pos.Errorf("the file has no cases; list them under cases")
	}
	var problems []error
	for i, c := range doc.Cases {
		switch {
		case slices.ContainsFunc(doc.Cases[:i], func(earlier testCase) bool { return earlier.Name.Value == c.Name.Value }):
			problems = append(problems, c.Name.Errorf("an earlier case has this name too"))
		case len(c.Expect) == 0 && c.Fails.Value == "":
			problems = append(problems, c.Name.Errorf("this case expects nothing, so it cannot fail; add expect: {STEP: [rows]}"))
		case len(c.Expect) > 0 && c.Fails.Set():
			problems = append(problems, c.Fails.Errorf("a run that fails has no rows to compare; keep either fails or expect"))
		}
	}
	return doc, errors.Join(problems...)
}

// over returns a case's setup with the file's behind it.
func (s setup) over(file setup) setup {
	if !s.Now.Set() {
		s.Now = file.Now
	}
	s.Params, s.Given = overlay(s.Params, file.Params), overlay(s.Given, file.Given)
	return s
}

func overlay[T any](front, back spec.Map[T]) spec.Map[T] {
	return append(slices.DeleteFunc(slices.Clone(back), func(e spec.Entry[T]) bool { return front.Find(e.Key.Value) != nil }), front...)
}
