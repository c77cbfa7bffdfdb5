package sources

import (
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

// DoubtfulPorts tells of the ports of a JSON topic that may be misspelt, which would leave them NULL with no error:
// its newest records lack them, and have fields that no port takes.
func (s *Source) DoubtfulPorts(ctx context.Context, client *kafka.Client) (doubts []string) {
	if !s.format.isJSON {
		return nil
	}
	values, _ := client.Newest(ctx, s.Topic, sampledRecords)
	ports := slices.Concat(s.format.ports, s.Undecoded)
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
	for _, port := range s.format.ports {
		if len(spare) > 0 && !found[port.Name] {
			hint := suggest.Hint(port.Name, slices.Sorted(maps.Keys(spare)))
			doubts = append(doubts, fmt.Sprintf("the newest records of %s have no field %q%s", s.Topic, port.Name, hint))
		}
	}
	return doubts
}

// Fills reports whether a key of a JSON object is a port's, or holds the object that has it.
func Fills(key string, port batch.Port) bool {
	return strings.HasPrefix(strings.ToLower(port.Name)+".", strings.ToLower(key)+".")
}
