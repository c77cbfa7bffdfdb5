package sources

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/kafka"
	"streamer/internal/suggest"
)

const sampledRecords = 100

// DoubtfulPorts tells of the ports of a JSON topic that may be misspelt, which would leave them NULL with no error:
// its newest records lack them, and have fields that no port takes.
func (s *Source) DoubtfulPorts(ctx context.Context, client *kafka.Client) (doubts []string) {
	if !s.format.isJSON {
		return nil
	}
	values, _ := client.Newest(ctx, s.Topic, sampledRecords)
	fields := map[string]json.RawMessage{}
	for _, value := range values {
		_ = json.Unmarshal(value, &fields) // a bad record adds none
	}
	names := slices.Sorted(maps.Keys(fields))
	spare := slices.DeleteFunc(slices.Clone(names), func(field string) bool {
		return slices.ContainsFunc(s.format.ports, func(port batch.Port) bool { return Fills(field, port) })
	})
	for _, port := range s.format.ports {
		if len(spare) > 0 && !slices.ContainsFunc(names, func(field string) bool { return Fills(field, port) }) {
			doubts = append(doubts, fmt.Sprintf("the newest records of %s have no field %q%s", s.Topic, port.Name, suggest.Hint(port.Name, spare)))
		}
	}
	return doubts
}

// Fills reports whether a key of a JSON object is a port's, or holds the object that has it.
func Fills(key string, port batch.Port) bool {
	return strings.HasPrefix(strings.ToLower(port.Name)+".", strings.ToLower(key)+".")
}
