package schemas

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"streamer/internal/batch"
)

// MaxCells is the most cells in a row of CSV.
const MaxCells = 100_000

var (
	errUnclosedQuote = rowError(batch.CodeDecode, "a quoted cell has no closing quote; if quotes are ordinary characters here, say quote: none")
	errAfterQuote    = rowError(batch.CodeDecode, "text follows a cell's closing quote; double the quotes inside a cell, or say quote: none")
	errTooManyCells  = rowError(batch.CodeLimit, "the row has more than the limit of %d cells", MaxCells)
)

// Dialect is how a file separates cells and rows. Each may be several characters.
type Dialect struct {
	Delimiter string
	LineEnd   string // empty is LF or CRLF
	Quote     string // empty is none
	// Padded says that spaces after a delimiter are layout, as in "a, b, c".
	Padded bool
}

// Splitter cuts text into lines and cells.
type Splitter struct {
	// Cells are those of the last row. They share the memory of its data, or last until the next row.
	Cells [][]byte

	delimiter, lineEnd, quote []byte
	trimCR, padded            bool
	unquoted                  []byte
}

// NewSplitter returns a splitter for a dialect.
func NewSplitter(d Dialect) *Splitter {
	s := &Splitter{delimiter: []byte(d.Delimiter), lineEnd: []byte(d.LineEnd), quote: []byte(d.Quote), padded: d.Padded}
	if d.LineEnd == "" {
		s.lineEnd, s.trimCR = []byte("\n"), true
	}
	return s
}

// Row is a piece of text that holds one record.
type Row struct {
	Text  []byte // without its line end
	Size  int    // with it; 0 when more data is needed
	Lines int
}

// Line returns the first line of data, whatever quotes it has. Final says that no more data follows.
func (s *Splitter) Line(data []byte, final bool) Row {
	end := bytes.Index(data, s.lineEnd)
	switch {
	case end >= 0:
		return Row{s.trim(data[:end]), end + len(s.lineEnd), 1}
	case final:
		return Row{s.trim(data), len(data), 1}
	}
	return Row{}
}

func (s *Splitter) trim(line []byte) []byte {
	for s.trimCR && len(line) > 0 && line[len(line)-1] == '\r' {
		line = line[:len(line)-1]
	}
	return line
}

// Split sets Cells to those of the first row of data. A row with broken quotes is its first line alone,
// so that one stray quote does not swallow the lines after it.
func (s *Splitter) Split(data []byte, final bool) (Row, *batch.RowError) {
	line := s.Line(data, final)
	if line.Size == 0 {
		s.Cells = s.Cells[:0]
		return line, nil
	}
	if len(s.delimiter) == 1 && !s.padded && len(line.Text) < MaxCells && (len(s.quote) == 0 || bytes.IndexByte(line.Text, s.quote[0]) < 0) {
		s.splitPlain(line.Text)
		return line, nil
	}
	row, err := s.splitQuoted(data, line, final)
	if err != nil {
		return line, err
	}
	return row, nil
}

// splitPlain finds one-byte delimiters eight bytes at a time: cells are too short for a search each to pay.
func (s *Splitter) splitPlain(line []byte) {
	const ones, lows = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	cells, delimiter := s.Cells[:0], s.delimiter[0]
	start, pos := 0, 0
	for ; pos+8 <= len(line); pos += 8 {
		word := binary.LittleEndian.Uint64(line[pos:]) ^ ones*uint64(delimiter)
		for zeros := ^(word&lows + lows | word | lows); zeros != 0; zeros &= zeros - 1 {
			end := pos + bits.TrailingZeros64(zeros)/8
			cells, start = append(cells, line[start:end]), end+1
		}
	}
	for ; pos < len(line); pos++ {
		if line[pos] == delimiter {
			cells, start = append(cells, line[start:pos]), pos+1
		}
	}
	cells = append(cells, line[start:])
	s.Cells = cells
}

// splitQuoted starts from the row's first line, and extends the row while a quoted cell runs past its end.
func (s *Splitter) splitQuoted(data []byte, row Row, final bool) (Row, *batch.RowError) {
	s.Cells, s.unquoted = s.Cells[:0], s.unquoted[:0]
	for pos := 0; len(s.Cells) < MaxCells; pos += len(s.delimiter) {
		opening := s.skipBlanks(row.Text, pos)
		if len(s.quote) == 0 || !hasAt(row.Text, opening, s.quote) {
			if s.padded && pos > 0 {
				pos = opening
			}
			size := bytes.Index(row.Text[pos:], s.delimiter)
			if size < 0 {
				s.Cells = append(s.Cells, row.Text[pos:])
				return row, nil
			}
			s.Cells = append(s.Cells, row.Text[pos:pos+size])
			pos += size
			continue
		}
		if pos = s.quotedCell(data, opening+len(s.quote)); pos < 0 {
			if final {
				return Row{}, errUnclosedQuote
			}
			return Row{}, nil
		}
		if pos > len(row.Text) {
			rest := s.Line(data[pos:], final)
			if rest.Size == 0 && !final {
				return Row{}, nil
			}
			row = Row{data[:pos+len(rest.Text)], pos + rest.Size, row.Lines + bytes.Count(data[opening:pos], s.lineEnd)}
		}
		if pos = s.skipBlanks(row.Text, pos); pos == len(row.Text) {
			return row, nil
		}
		if !hasAt(row.Text, pos, s.delimiter) {
			return Row{}, errAfterQuote
		}
	}
	return Row{}, errTooManyCells
}

// quotedCell adds the cell whose text begins at start. It returns the position after the closing quote, or -1.
func (s *Splitter) quotedCell(data []byte, start int) int {
	kept := len(s.unquoted)
	for {
		size := bytes.Index(data[start:], s.quote)
		if size < 0 {
			return -1
		}
		text, after := data[start:start+size], start+size+len(s.quote)
		if hasAt(data, after, s.quote) {
			s.unquoted = append(s.unquoted, data[start:after]...)
			start = after + len(s.quote)
			continue
		}
		if len(s.unquoted) > kept {
			s.unquoted = append(s.unquoted, text...)
			text = s.unquoted[kept:]
		}
		s.Cells = append(s.Cells, text)
		return after
	}
}

// skipBlanks passes the spaces that people type around a quoted cell.
func (s *Splitter) skipBlanks(line []byte, pos int) int {
	for pos < len(line) && line[pos] == ' ' && !hasAt(line, pos, s.delimiter) {
		pos++
	}
	return pos
}

func hasAt(data []byte, pos int, mark []byte) bool {
	return pos < len(data) && data[pos] == mark[0] && (len(mark) == 1 || bytes.HasPrefix(data[pos:], mark))
}

// Width returns the number of cells up to the last that is not blank.
func Width(cells [][]byte) int {
	n := len(cells)
	for n > 0 && isBlank(cells[n-1]) {
		n--
	}
	return n
}

func isBlank(cell []byte) bool {
	return len(cell) == 0 || cell[0] <= ' ' && len(bytes.TrimSpace(cell)) == 0
}
