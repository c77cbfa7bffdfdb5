package sources

import (
	"bytes"
	"fmt"

	"streamer/batch"
	"streamer/schemas"
)

// maxFoundPorts bounds the ports that are taken from a file's own keys.
const maxFoundPorts = 2000

// jsonLines reads one object a line.
type jsonLines struct {
	*schemas.Splitter
	decoder *schemas.JSONDecoder
}

func (f *File) jsonSplitter(w *textWindow) *schemas.Splitter {
	return schemas.NewSplitter(schemas.Dialect{LineEnd: w.lineEnd(f.dialect.LineEnd)})
}

// planJSON refuses a file that is one JSON document, and finds ports among the keys of the first lines.
func (f *File) planJSON(path string, w *textWindow) error {
	lines, text := f.jsonSplitter(w), bytes.TrimSpace(w.unread)
	first := bytes.TrimSpace(lines.Line(text, true).Text)
	switch {
	case bytes.HasPrefix(first, []byte("[")) && !bytes.Contains(text, []byte("]\n{")):
		return fmt.Errorf("%s is one JSON array, and JSON Lines has one object a line; convert it with: jq -c '.[]'", path)
	case string(first) == "{":
		return fmt.Errorf("%s has objects that span lines, and JSON Lines has one object a line; convert it with: jq -c .", path) //nolint:staticcheck // The dot is jq's.
	}
	for len(text) > 0 && len(f.cfg.Ports) == 0 && !f.cfg.Verbatim {
		line := lines.Line(text, true)
		for _, key := range schemas.JSONKeys(line.Text) {
			if f.addStringPort(key); len(f.ports) > maxFoundPorts {
				return fmt.Errorf("%s has more than %d different keys; declare the ones to read under ports", path, maxFoundPorts)
			}
		}
		text = text[line.Size:]
	}
	return nil
}

func (f *File) newJSONLines(w *textWindow) lineFormat {
	decoder := schemas.NewJSONDecoder(f.ports, f.options)
	decoder.Verbatim = f.cfg.Verbatim
	decoder.Closed = len(f.cfg.Ports) == 0 && !f.cfg.Verbatim
	return jsonLines{f.jsonSplitter(w), decoder}
}

func (j jsonLines) Split(data []byte, final bool) (schemas.Row, *batch.RowError) {
	return j.Line(data, final), nil
}

func (jsonLines) holdsRow(text []byte) bool { return len(bytes.TrimSpace(text)) > 0 }

func (j jsonLines) fillRow(text []byte, into []*batch.Column) *batch.RowError {
	return j.decoder.Fill(text, into)
}
