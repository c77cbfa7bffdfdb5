// Package file is the sink of CSV and JSON Lines files. Rows gather in a spool, from which the file is written whole.
package file

import (
	"bytes"
	"context"
	"path/filepath"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/spec"
	"streamer/sinks"
)

// Config is the fields of a target that writes a file.
type Config struct {
	File spec.Text `yaml:"file" doc:"The CSV or JSON Lines file to write, in place of a table. It is gzipped if its name ends in .gz."`
}

// Noun implements sinks.Config.
func (*Config) Noun() string { return "file" }

// Subject implements sinks.Config.
func (c *Config) Subject() spec.Text { return c.File }

type sink struct {
	path string
	csv  bool
	in   sinks.Input
}

// Plan implements sinks.Config.
func (c *Config) Plan(_ context.Context, env *sinks.Env, in sinks.Input) (sinks.Sink, error) {
	f := &sink{path: c.File.Value, in: in}
	if !filepath.IsAbs(f.path) {
		f.path = filepath.Join(env.Dir, f.path)
	}
	kind := in.Format.Value
	if kind == "" {
		kind = strings.TrimPrefix(filepath.Ext(strings.TrimSuffix(strings.ToLower(f.path), ".gz")), ".")
	}
	switch kind {
	case "csv":
		f.csv = true
	case "json", "jsonl", "ndjson":
	default:
		return nil, c.File.Errorf("a file is written as CSV or JSON Lines; end its name in .csv or .jsonl, or say format: csv or json")
	}
	return f, nil
}

func (f *sink) Traits() sinks.Traits {
	return sinks.Traits{Place: sinks.Place{File: f.path}, Whole: true, Fingerprint: f.fingerprint()}
}

func (*sink) Prepare(context.Context, int) error { return nil }

func (*sink) NewCheck() (sinks.Check, error) {
	return func(*batch.Batch, *batch.Failures) error { return nil }, nil
}

// fingerprint describes all that the rows in a spool depend on.
func (f *sink) fingerprint() string {
	return strings.Join([]string{filepath.Base(f.path), string(f.header()), f.in.Ports.Pick(f.in.Write).String(), f.in.Ports.Pick(f.in.Key).String()},
		"\n")
}

func (f *sink) header() (line []byte) {
	if !f.csv {
		return nil
	}
	for i, port := range f.in.Ports.Pick(f.in.Write) {
		line = appendCell(appendSeparator(line, i), []byte(port.Name), true)
	}
	return append(line, '\n')
}

// lineEncoder writes rows as the lines of a file.
type lineEncoder struct {
	csv     bool
	json    batch.JSONWriter
	columns []*batch.Column
	text    []byte
}

func (e *lineEncoder) appendLine(line []byte, row int) []byte {
	if !e.csv {
		return append(e.json.Append(line, e.columns, row), '\n')
	}
	for i, column := range e.columns {
		if line = appendSeparator(line, i); !column.IsNull(row) {
			e.text = column.AppendText(e.text[:0], row)
			line = appendCell(line, e.text, column.Type.Kind == batch.String)
		}
	}
	return append(line, '\n')
}

func appendSeparator(line []byte, cell int) []byte {
	if cell > 0 {
		return append(line, ',')
	}
	return line
}

// appendCell quotes empty text, which NULL is not, and puts an apostrophe before text that a spreadsheet would run as a formula.
func appendCell(line, text []byte, isText bool) []byte {
	formula := isText && len(text) > 1 && strings.IndexByte("=+-@\t\r", text[0]) >= 0 && len(bytes.Trim(text[1:], "0123456789. ")) > 0
	if len(text) > 0 && !formula && !needsQuotes(text) {
		return append(line, text...)
	}
	if line = append(line, '"'); formula {
		line = append(line, '\'')
	}
	for _, b := range text {
		if line = append(line, b); b == '"' {
			line = append(line, b)
		}
	}
	return append(line, '"')
}

// needsQuotes is a loop because bytes.ContainsAny builds a set at each call, which a short cell does not repay.
func needsQuotes(text []byte) bool {
	for _, b := range text {
		if b <= ',' && (b == ',' || b == '"' || b == '\r' || b == '\n') {
			return true
		}
	}
	return false
}
