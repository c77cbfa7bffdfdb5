package sources

import (
	"bytes"
	"context"
	"slices"

	"streamer/internal/batch"
	"streamer/schemas"
)

var markPorts = batch.Schema{{Name: flatDeleted, Type: batch.Of(batch.String)}, {Name: flatOp, Type: batch.Of(batch.String)}}

func isMark(port batch.Port) bool { return markPorts.Index(port.Name) >= 0 }

// deleteMarks finds the flattened Debezium deletes in a topic of JSON or Avro, which would pass for rows.
type deleteMarks struct {
	json    bool
	decoder *schemas.ConnectDecoder
	marks   *batch.Batch
}

// newDeleteMarks returns nil where records have no marks, where no delete could count, or where a mark is a port
// and so the topology's to act on.
func (s *Source) newDeleteMarks() *deleteMarks {
	if !s.Keyed && !s.FeedsKeys || !s.format.isJSON && !s.format.marked || slices.ContainsFunc(s.Ports, isMark) {
		return nil
	}
	var ports []schemas.ConnectPort
	for _, port := range markPorts {
		ports = append(ports, schemas.ConnectPort{Port: port, Lenient: true})
	}
	return &deleteMarks{json: s.format.isJSON, decoder: schemas.NewConnectDecoder(ports, s.format.registry, s.format.text),
		marks: batch.New(markPorts)}
}

// deletes is for a value that has been decoded, so its schema is known.
func (m *deleteMarks) deletes(ctx context.Context, value []byte) bool {
	if m.json {
		if value = schemas.Unframed(value); !bytes.Contains(value, []byte(flatPrefix)) {
			return false
		}
	}
	m.marks.Reset()
	return m.decoder.Decode(ctx, value, m.marks.Columns) == nil &&
		(string(m.marks.Columns[0].Bytes(0)) == "true" || string(m.marks.Columns[1].Bytes(0)) == "d")
}
