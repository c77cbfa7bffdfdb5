package schemas

import (
	"bytes"
	"fmt"
	"strings"

	"streamer/internal/batch"
)

// TextLayout is how rows are written as lines: as JSON, in fixed widths, or else as delimited cells.
type TextLayout struct {
	JSON bool
	// Widths has one for each port, in bytes, or in UTF-16 in pairs of them.
	Widths []int
	// Delimiter and LineEnd may be several characters. An empty Quote is none.
	Delimiter, Quote, LineEnd string
	Header                    bool
	// EscapeFormulas puts an apostrophe before text that a spreadsheet would run.
	EscapeFormulas bool
	Charset        Charset
}

// TextWriter writes rows as the lines of a file. It is for one goroutine.
type TextWriter struct {
	layout  TextLayout
	ports   batch.Schema
	json    batch.JSONWriter
	charset transcoder
	// special marks the bytes that make a cell need quotes, and plain the ports whose text cannot have one.
	special [256]bool
	plain   []bool
	// space and lineEnd are in the charset.
	space, lineEnd      []byte
	text, line, encoded []byte
}

// NewTextWriter returns a writer of all the given ports, none of which may be hidden.
func NewTextWriter(layout TextLayout, ports batch.Schema) *TextWriter {
	w := &TextWriter{layout: layout, ports: ports, json: batch.NewJSONWriter(ports), charset: newTranscoder(layout.Charset)}
	marks := layout.Delimiter + layout.Quote + layout.LineEnd + "\r\n"
	for _, b := range []byte(marks) {
		w.special[b] = true
	}
	for _, port := range ports {
		spelledWithMarks := port.Type.Storage() >= batch.InBytes || strings.Trim(marks, ",;|\t\r\n\"'") != ""
		w.plain = append(w.plain, !spelledWithMarks)
	}
	w.space, _ = w.charset.append(nil, []byte(" "))
	w.lineEnd, _ = w.charset.append(nil, []byte(layout.LineEnd))
	return w
}

// Head returns what a file has before its rows. It fails for a layout or a name that cannot be written.
func (w *TextWriter) Head() (head []byte, err error) {
	l := &w.layout
	if _, ok := w.charset.append(nil, []byte(l.Delimiter+l.Quote+l.LineEnd)); !ok {
		return nil, fmt.Errorf("%s lacks a character of the delimiter, the quote or the line end", l.Charset.Name)
	}
	if l.Charset.Marked {
		head, _ = w.charset.append(nil, []byte("\ufeff"))
	}
	if !l.Header {
		return head, nil
	}
	names := batch.Schema{}
	var columns []*batch.Column
	for _, port := range w.ports {
		name := batch.NewColumn(batch.Of(batch.String))
		name.AppendString(port.Name)
		names, columns = append(names, batch.Port{Name: port.Name, Type: name.Type}), append(columns, name)
	}
	head, bad := NewTextWriter(*l, names).Append(head, columns, 0)
	if bad != nil {
		return nil, fmt.Errorf("the header cannot be written, so rename the port, or say header: false: %w", bad)
	}
	return head, nil
}

// Append adds a row's line, or nothing if a value would be cut, changed or misread.
func (w *TextWriter) Append(dst []byte, columns []*batch.Column, row int) ([]byte, *batch.RowError) {
	if w.layout.Widths != nil {
		return w.appendFixed(dst, columns, row)
	} else if w.charset.encoder == nil {
		return w.appendLine(dst, columns, row)
	}
	var err *batch.RowError
	if w.line, err = w.appendLine(w.line[:0], columns, row); err != nil {
		return dst, err
	}
	if all, ok := w.charset.append(dst, w.line); ok {
		return all, nil
	}
	for i, column := range columns {
		w.text = column.AppendText(w.text[:0], row)
		if err := w.encode(i); err != nil {
			return dst, err
		}
	}
	return dst, rowError(batch.CodeConversion, "%s lacks a character of a port's name; rename the port", w.layout.Charset.Name)
}

// encode puts text, which is a port's, into encoded.
func (w *TextWriter) encode(port int) *batch.RowError {
	var ok bool
	if w.encoded, ok = w.charset.append(w.encoded[:0], w.text); !ok {
		return w.refuse(port, batch.CodeConversion, "has a character that "+w.layout.Charset.Name+" lacks; replace it, or use another encoding")
	}
	return nil
}

func (w *TextWriter) refuse(port int, code batch.Code, why string) *batch.RowError {
	return rowError(code, "port %q: %s %s", w.ports[port].Name, batch.Quote(w.text), why)
}

func (w *TextWriter) appendLine(dst []byte, columns []*batch.Column, row int) ([]byte, *batch.RowError) {
	if w.layout.JSON {
		return append(w.json.Append(dst, columns, row), w.layout.LineEnd...), nil
	}
	line := dst
	for i, column := range columns {
		if i > 0 {
			line = append(line, w.layout.Delimiter...)
		}
		if w.plain[i] || column.IsNull(row) {
			line = column.AppendText(line, row)
			continue
		}
		w.text = column.AppendText(w.text[:0], row)
		formula := w.layout.EscapeFormulas && column.Type.Kind == batch.String && isFormula(w.text)
		switch {
		case len(w.text) > 0 && !formula && !w.hasSpecial(w.text):
			line = append(line, w.text...)
		case w.layout.Quote != "":
			line = w.appendQuoted(line, formula)
		default:
			if err := w.checkUnquoted(i); err != nil {
				return dst, err
			} else if formula {
				line = append(line, '\'')
			}
			line = append(line, w.text...)
		}
	}
	return append(line, w.layout.LineEnd...), nil
}

func isFormula(text []byte) bool {
	if len(text) < 2 {
		return false
	}
	signed := text[0] == '+' || text[0] == '-'
	return strings.IndexByte("=@\t\r", text[0]) >= 0 || signed && len(bytes.Trim(text[1:], "0123456789. ")) > 0
}

func (w *TextWriter) hasSpecial(text []byte) bool {
	for _, b := range text {
		if w.special[b] {
			return true
		}
	}
	return false
}

// appendQuoted also serves empty text, which NULL is not.
func (w *TextWriter) appendQuoted(line []byte, formula bool) []byte {
	quote := w.layout.Quote[0]
	if line = append(line, quote); formula {
		line = append(line, '\'')
	}
	for _, b := range w.text {
		if line = append(line, b); b == quote {
			line = append(line, b)
		}
	}
	return append(line, quote)
}

func (w *TextWriter) checkUnquoted(port int) *batch.RowError {
	const instead = ", or give the target a quote"
	switch {
	case len(w.text) == 0 && !w.ports[port].Type.NotNull:
		return w.refuse(port, batch.CodeConversion, "would be read as NULL without quotes; make it NULL in an expression"+instead)
	case overlaps(w.text, w.layout.Delimiter):
		return w.refuse(port, batch.CodeConversion, "would be split at the delimiter without quotes; replace that in it"+instead)
	case w.breaksLine():
		return w.refuse(port, batch.CodeConversion, "would end its line without quotes; replace the line end in it"+instead)
	}
	return nil
}

func (w *TextWriter) breaksLine() bool {
	return bytes.ContainsAny(w.text, "\r\n") || w.layout.LineEnd != "" && overlaps(w.text, w.layout.LineEnd)
}

// overlaps reports whether text has a mark, or would make one of several characters together with its neighbours.
func overlaps(text []byte, mark string) bool {
	for cut := 1; cut < len(mark); cut++ {
		if bytes.HasSuffix(text, []byte(mark[:cut])) || bytes.HasPrefix(text, []byte(mark[cut:])) {
			return true
		}
	}
	return bytes.Contains(text, []byte(mark))
}

// appendFixed pads numbers on the left, and all else on the right.
func (w *TextWriter) appendFixed(dst []byte, columns []*batch.Column, row int) ([]byte, *batch.RowError) {
	line := dst
	for i, column := range columns {
		w.text = column.AppendText(w.text[:0], row)
		if err := w.encode(i); err != nil {
			return dst, err
		}
		width, size := w.layout.Widths[i], len(w.encoded)/len(w.space)
		switch {
		case size > width:
			return dst, w.refuse(i, batch.CodeOverflow,
				fmt.Sprintf("needs a width of %d, and has %d; widen it, or shorten it in an expression", size, width))
		case !w.plain[i] && w.hasSpecial(w.text) && w.breaksLine():
			return dst, w.refuse(i, batch.CodeConversion, "would end its line; replace the line end in it")
		case column.Type.Kind.Numeric():
			line = append(w.pad(line, width-size), w.encoded...)
		default:
			line = w.pad(append(line, w.encoded...), width-size)
		}
	}
	return append(line, w.lineEnd...), nil
}

func (w *TextWriter) pad(line []byte, spaces int) []byte {
	for range spaces {
		line = append(line, w.space...)
	}
	return line
}

// FixedBytes returns the size of a row of fixed widths, without its line end.
func (w *TextWriter) FixedBytes() (size int) {
	for _, width := range w.layout.Widths {
		size += width * len(w.space)
	}
	return size
}
