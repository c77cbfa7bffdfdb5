package sources

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"streamer/internal/batch"
	"streamer/internal/suggest"
	"streamer/schemas"
)

// csvLines reads the rows under a header.
type csvLines struct {
	*schemas.CSVDecoder
	header []byte // comes again where files were joined
}

func (c *csvLines) holdsRow(text []byte) bool {
	return (schemas.Width(c.Cells) > 0 || len(c.Cells) == 1 && len(text) > len(c.Cells[0])) && !bytes.Equal(text, c.header)
}

func (c *csvLines) fillRow(_ []byte, into []*batch.Column) *batch.RowError { return c.Fill(into) }

// planCSV checks that a file has the ports. Without declared ones, the first file's columns are the ports.
func (f *File) planCSV(path string, w *textWindow) error {
	if len(f.ports) == 0 {
		sample, err := f.sampleCSV(path, w)
		if err != nil || len(sample.rows) == 0 {
			return err
		}
		names := make([]string, sample.width)
		if f.cfg.hasHeader() {
			names = sample.rows[sample.likelyHeader()].cells
		}
		for _, name := range columnNames(names, f.cfg.hasHeader()) {
			if !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
				return fmt.Errorf("%s: the column name %s is not UTF-8 text; state the file's encoding, such as windows-1252 or utf-16le",
					path, batch.Quote([]byte(name)))
			}
			f.ports = append(f.ports, batch.Port{Name: name, Type: batch.Of(batch.String)})
		}
	}
	_, _, err := f.newCSVLines(path, w)
	return err
}

// columnNames trims a header's cells, and numbers the columns that have no name.
func columnNames(cells []string, dropLastBlanks bool) []string {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = strings.TrimSpace(cell)
	}
	for dropLastBlanks && len(names) > 0 && names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	for i, name := range names {
		if name == "" {
			names[i] = "column_" + strconv.Itoa(i+1)
		}
	}
	return names
}

// newCSVLines moves the window past the header, and returns how many lines that were.
func (f *File) newCSVLines(path string, w *textWindow) (lineFormat, int64, error) {
	sample, err := f.sampleCSV(path, w)
	if err != nil {
		return nil, 0, err
	}
	lines, columns, end := &csvLines{}, schemas.ByPosition(len(f.ports), sample.width), sample.start
	if f.cfg.hasHeader() && len(sample.rows) > 0 {
		header := sample.header(f.ports)
		if columns, err = f.columnsByName(path, header); err != nil {
			return nil, 0, err
		}
		if end = header.end; columns.Least > 1 {
			lines.header = bytes.Clone(header.text)
		}
	}
	w.unread = w.unread[end.bytes:]
	sample.dialect.Padded = f.dialect.Delimiter == "" && sample.isPadded()
	lines.CSVDecoder = schemas.NewCSVDecoder(f.ports, columns, sample.dialect, f.options)
	return lines, end.lines, nil
}

func (f *File) columnsByName(path string, header sampleRow) (schemas.CSVColumns, error) {
	names := columnNames(header.cells, true)
	columns := schemas.CSVColumns{Least: len(names), Most: len(names)}
	place, index := fmt.Sprintf("%s:%d", path, header.end.lines), newNameIndex(names)
	for i, port := range f.ports {
		at := f.cfg.File
		if len(f.cfg.Ports) > 0 {
			at = f.cfg.Ports[i].Key
		}
		switch found := index.find(port.Name); {
		case len(found) > 1:
			return columns, at.Errorf("%s: columns %d and %d are both named %q; rename one, or say header: false to go by position",
				place, found[0]+1, found[1]+1, port.Name)
		case len(found) == 1:
			columns.Cells = append(columns.Cells, found[0])
		case index.count(f.ports) == 0:
			return columns, at.Errorf("%s: the header %s names none of the ports; "+
				"check delimiter and encoding, or say header: false if the file has no header", place, batch.Quote(header.text))
		default:
			return columns, at.Errorf("%s: the header has no column %q%s", place, port.Name, suggest.Hint(port.Name, names))
		}
	}
	if len(f.cfg.Ports) > 0 {
		columns.Most = len(header.cells)
	} else if len(names) > len(f.ports) {
		for i, name := range names {
			if !slices.Contains(columns.Cells, i) {
				return columns, fmt.Errorf("%s: the first file has no column %q; declare the ones to read under ports", place, name)
			}
		}
	}
	return columns, nil
}

// A nameIndex finds a port among a header's names: as it is spelled, else in any letter case,
// else with spaces and hyphens for its underscores.
type nameIndex [len(spellings)]map[string][]int

var (
	wordGaps  = strings.NewReplacer(" ", "_", "-", "_", "\u00a0", "_")
	spellings = [...]func(string) string{
		strings.TrimSpace,
		func(name string) string { return strings.ToLower(strings.TrimSpace(name)) },
		func(name string) string { return wordGaps.Replace(strings.ToLower(strings.TrimSpace(name))) },
	}
)

func newNameIndex(names []string) (index nameIndex) {
	for i, spell := range spellings {
		index[i] = map[string][]int{}
		for column, name := range names {
			name = spell(name)
			index[i][name] = append(index[i][name], column)
		}
	}
	return index
}

func (index nameIndex) find(port string) []int {
	for i, spell := range spellings {
		if columns := index[i][spell(port)]; columns != nil {
			return columns
		}
	}
	return nil
}

// count returns how many of the ports are found.
func (index nameIndex) count(ports batch.Schema) (found int) {
	for _, port := range ports {
		if index.find(port.Name) != nil {
			found++
		}
	}
	return found
}

// Unmatched returns the ports that a header with these columns lacks, and the columns that no port takes.
func Unmatched(ports, columns []string) (absent, unused []string) {
	index, taken := newNameIndex(columns), make([]bool, len(columns))
	for _, port := range ports {
		found := index.find(port)
		if found == nil {
			absent = append(absent, port)
		}
		for _, column := range found {
			taken[column] = true
		}
	}
	for i, column := range columns {
		if !taken[i] {
			unused = append(unused, column)
		}
	}
	return absent, unused
}
