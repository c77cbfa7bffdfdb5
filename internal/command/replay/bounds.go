package replay

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"streamer/internal/sources"
)

// edge is one end of a range, as the user has typed it: a record time, or offsets, or neither.
type edge struct {
	time    time.Time
	offsets map[string]map[int]int64 // by topic and partition
}

var offsetPattern = regexp.MustCompile(`^(?:([\w.-]+):)?(\d{1,9}):(\d{1,18})$`)

func parseEdge(flag, text string, zone *time.Location, topics map[string]extent) (edge, error) {
	if text == "" || flag == "--from" && text == "earliest" {
		return edge{}, nil
	}
	if at, err := sources.ParseTime(text, zone); err == nil {
		return edge{time: at}, nil
	}
	e, names := edge{offsets: map[string]map[int]int64{}}, slices.Sorted(maps.Keys(topics))
	for item := range strings.SplitSeq(text, ",") {
		match := offsetPattern.FindStringSubmatch(strings.TrimSpace(item))
		if match == nil {
			return e, refuse("%s takes a time such as 2026-01-31T08:00:00Z, or offsets such as 0:1500,1:1320 (partition:offset), not %q", flag, text)
		}
		topic := match[1]
		if topic == "" && len(names) == 1 {
			topic = names[0]
		}
		partition, _ := strconv.Atoi(match[2])
		if held, read := topics[topic]; !read {
			return e, refuse("%s %s: write TOPIC:PARTITION:OFFSET, with one of the topics that are replayed: %s",
				flag, item, strings.Join(names, ", "))
		} else if partition >= len(held.ends) {
			return e, refuse("%s %s: %s has the partitions 0 to %d", flag, item, topic, len(held.ends)-1)
		}
		if e.offsets[topic] == nil {
			e.offsets[topic] = map[int]int64{}
		}
		e.offsets[topic][partition], _ = strconv.ParseInt(match[3], 10, 64)
	}
	return e, nil
}

// resolve returns an edge's offset in each partition of a topic. whole is for an edge that says nothing, and
// unnamed for a partition that its offsets leave out.
func (s *session) resolve(ctx context.Context, e edge, topic string, whole, unnamed []int64) ([]int64, error) {
	switch {
	case !e.time.IsZero():
		return s.services.Kafka.OffsetsAt(ctx, topic, e.time)
	case e.offsets == nil:
		return whole, nil
	}
	offsets := slices.Clone(unnamed)
	for partition, offset := range e.offsets[topic] {
		offsets[partition] = offset
	}
	return offsets, nil
}

// latestMillis is past any time that a version can hold.
const latestMillis = 1 << 44

// latestBefore returns the largest timestamp of a partition's records below an offset, by asking the broker's time index.
func (s *session) latestBefore(ctx context.Context, topic string, partition int, offset int64) (millis int64, err error) {
	past := sort.Search(latestMillis, func(millis int) bool {
		var offsets []int64
		if err == nil {
			offsets, err = s.services.Kafka.OffsetsAt(ctx, topic, time.UnixMilli(int64(millis)))
		}
		return err != nil || offsets[partition] >= offset
	})
	return max(int64(past)-1, 0), err
}
