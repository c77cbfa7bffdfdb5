package ledger

import "streamer/internal/sources"

// Stragglers holds them by topic and partition.
type Stragglers map[string]map[int32]*sources.Stragglers

// Add takes one in, in a map that may be nil.
func (s *Stragglers) Add(topic string, partition int32, straggler sources.Straggler) {
	if *s == nil {
		*s = Stragglers{}
	}
	if (*s)[topic] == nil {
		(*s)[topic] = map[int32]*sources.Stragglers{}
	}
	(*s)[topic][partition] = (*s)[topic][partition].With(&sources.Stragglers{List: []sources.Straggler{straggler}})
}
