package sources

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"streamer/internal/batch"
	"streamer/internal/kafka"
	"streamer/internal/suggest"
	"streamer/schemas"
)

const sampledRecords = 100

// DoubtfulPorts tells of the ports of a JSON source that may be misspelt, which would leave them NULL with no error:
// a sample of its records lacks them, and has fields that no port takes.
func (s *Source) DoubtfulPorts(ctx context.Context, client *kafka.Client) []string {
	switch {
	case s.File != nil && s.Changes == nil && s.File.format == FormatJSON && len(s.File.cfg.Ports) > 0:
		return s.doubts("the first records of "+s.File.Path(0), s.File.ports, s.File.firstRecords(ctx))
	case s.format.isJSON && s.File == nil:
		values, _ := client.Newest(ctx, s.Topic, sampledRecords)
		return s.doubts("the newest records of "+s.Topic, s.format.ports, values)
	}
	return nil
}

// FillsNoPort reports whether a JSON file's first records have fields, and none that a port takes.
func (s *Source) FillsNoPort(ctx context.Context) bool {
	return s.File != nil && len(s.File.ports) > 0 && len(s.DoubtfulPorts(ctx, nil)) == len(s.File.ports)
}

func (f *File) firstRecords(ctx context.Context) (records [][]byte) {
	reader, err := f.Open(ctx)
	if err != nil {
		return nil
	}
	defer reader.Close()
	rows, _, err := reader.Read()
	for row := 0; err == nil && row < min(rows.Len(), sampledRecords); row++ {
		records = append(records, bytes.Clone(reader.Raw(row)))
	}
	return records
}

func (s *Source) doubts(sample string, read batch.Schema, values [][]byte) (doubts []string) {
	ports := slices.Concat(read, s.Undecoded)
	found, spare := map[string]bool{}, map[string]bool{}
	var visit func(prefix string, object gjson.Result)
	visit = func(prefix string, object gjson.Result) {
		for key, value := range object.ForEach {
			path, taken, holds := prefix+key.Str, false, false
			for _, port := range ports {
				if Fills(path, port) {
					under := len(port.Name) > len(path) && value.IsObject()
					taken, holds, found[port.Name] = true, holds || under, found[port.Name] || !under
				}
			}
			if holds {
				visit(path+".", value)
			} else if !taken {
				spare[path] = true
			}
		}
	}
	for _, value := range values {
		if value = schemas.Unframed(value); schemas.OpensEnvelopes(ports) {
			_, value = schemas.Envelope(value)
		}
		if len(schemas.JSONKeys(value)) > 0 {
			visit("", gjson.ParseBytes(value))
		}
	}
	for _, port := range read {
		if len(spare) > 0 && !found[port.Name] {
			hint := suggest.Hint(port.Name, slices.Sorted(maps.Keys(spare)))
			doubts = append(doubts, fmt.Sprintf("%s have no field %q%s", sample, port.Name, hint))
		}
	}
	return doubts
}

// Fills reports whether a key of a JSON object is a port's, or holds the object that has it.
func Fills(key string, port batch.Port) bool {
	return strings.HasPrefix(strings.ToLower(port.Name)+".", strings.ToLower(key)+".")
}
