package sinks

import (
	"bytes"
	"path/filepath"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/spec"
)

// File is a planned file target.
type File struct {
	Path string
	csv  bool
	in   TableInput
}

// PlanFile checks that a stream can be written to a file. A relative path starts at dir.
func PlanFile(path, format spec.Text, dir string, in TableInput) (*File, error) {
	f := &File{Path: path.Value, in: in}
	if !filepath.IsAbs(f.Path) {
		f.Path = filepath.Join(dir, f.Path)
	}
	kind := format.Value
	if kind == "" {
		kind = strings.TrimPrefix(filepath.Ext(strings.TrimSuffix(strings.ToLower(f.Path), ".gz")), ".")
	}
	switch kind {
	case "csv":
		f.csv = true
	case "json", "jsonl", "ndjson":
	default:
		return nil, path.Errorf("a file is written as CSV or JSON Lines; end its name in .csv or .jsonl, or say format: csv or json")
	}
	return f, nil
}

// Fingerprint describes all that the rows in a spool depend on.
func (f *File) Fingerprint() string {
	return strings.Join([]string{filepath.Base(f.Path), string(f.header()), f.in.Ports.Pick(f.in.Write).String(), f.in.Ports.Pick(f.in.Key).String()},
		"\n")
}

func (f *File) header() (line []byte) {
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
