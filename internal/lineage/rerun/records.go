package rerun

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/preview"
	"streamer/internal/kafka"
	"streamer/internal/lineage"
	"streamer/internal/sources"
	"streamer/operators"
	"streamer/topology"
)

// stretch is the offsets of one partition from from up to, and without, to. A bounded source is read whole if to is 0.
type stretch struct {
	source    *topology.Source
	partition int32
	from, to  int64
}

// needsOthers reports whether what happens to a row depends on other records.
func needsOthers(plan *topology.Plan) bool {
	return slices.ContainsFunc(plan.Nodes, func(n *operators.Node) bool {
		return n.Fingerprint != "" && len(plan.StepNamed(n.Step).Outputs) > 0
	})
}

// chooseStretches decides what each pass reads: the record alone if that is enough, else all that the feed
// has read, or if that is too much, what is nearest in time.
func (s *search) chooseStretches(ctx context.Context, at batch.Position) (err error) {
	var near time.Time // zero for the newest
	if own := s.plan.SourceOf(at.Source); own != nil && !own.Bounded {
		if near, err = s.recordTime(ctx, own, at); err != nil {
			return err
		}
	} else if own == nil && at.Offset != 0 {
		near = time.UnixMicro(at.Offset)
	}
	for _, source := range s.plan.Sources {
		switch {
		case !needsOthers(s.plan):
			if source.ID == at.Source {
				s.stretches = append(s.stretches, stretch{source, at.Partition, at.Offset, at.Offset + 1})
			}
		case source.Bounded:
			s.stretches = slices.Insert(s.stretches, 0, stretch{source: source}) // as in a run, topics come after
		default:
			if err := s.addTopic(ctx, source, at); err != nil {
				return fmt.Errorf("topic %s: %w", source.Topic, err)
			}
		}
	}
	return s.narrow(ctx, at, near)
}

// recordTime also makes sure that the record is there.
func (s *search) recordTime(ctx context.Context, source *topology.Source, at batch.Position) (found time.Time, err error) {
	starts, ends, err := s.bounds(ctx, source.Topic)
	switch place := (lineage.Place{Source: source.Topic, Partition: at.Partition, Offset: at.Offset}); {
	case err != nil:
		return found, fmt.Errorf("topic %s: %w", source.Topic, err)
	case int(at.Partition) >= len(ends):
		return found, fmt.Errorf("there is no record %s: the topic has partitions 0 to %d", place, len(ends)-1)
	case at.Offset >= ends[at.Partition]:
		return found, fmt.Errorf("there is no record %s yet: the partition's next offset is %d", place, ends[at.Partition])
	case at.Offset < starts[at.Partition]:
		return found, fmt.Errorf("retention has removed the record %s: the partition starts at offset %d", place, starts[at.Partition])
	default:
		err = s.services.Kafka.Scan(ctx, source.Topic, at.Partition, at.Offset, at.Offset+1, func(r kafka.Record) error {
			found = time.UnixMilli(r.Time)
			return nil
		})
		if err == nil && found.IsZero() {
			err = fmt.Errorf("there is no record %s: compaction has removed it, or the offset is an aborted record's or a transaction's marker",
				place)
		}
		return found, err
	}
}

func (s *search) bounds(ctx context.Context, topic string) (starts, ends []int64, err error) {
	if starts, err = s.services.Kafka.StartOffsets(ctx, topic); err == nil {
		ends, err = s.services.Kafka.EndOffsets(ctx, topic, true)
	}
	partitions := min(len(starts), len(ends))
	return starts[:partitions], ends[:partitions], err
}

func (s *search) addTopic(ctx context.Context, source *topology.Source, at batch.Position) error {
	starts, ends, err := s.bounds(ctx, source.Topic)
	switch {
	case err != nil:
	case source.Start.Latest:
		s.notes = append(s.notes, fmt.Sprintf("%s started at the latest offsets, and the re-run may have read earlier records", source.Step))
	case !source.Start.Time.IsZero():
		starts, err = s.services.Kafka.OffsetsAt(ctx, source.Topic, source.Start.Time)
	case slices.Max(starts) > 0:
		s.notes = append(s.notes, fmt.Sprintf("retention has removed the oldest records of %s, so the re-run lacks what they added", source.Topic))
	}
	if err != nil {
		return err
	}
	for partition, end := range ends {
		part := stretch{source, int32(partition), starts[partition], min(end, s.readUpTo(source, int32(partition)))}
		if source.ID == at.Source && part.partition == at.Partition {
			part.from, part.to = min(part.from, at.Offset), max(part.to, at.Offset+1)
		}
		if part.from < part.to {
			s.stretches = append(s.stretches, part)
		}
	}
	return nil
}

// readUpTo returns the feed's next offset, or kafka.NoEnd if it has none.
func (s *search) readUpTo(source *topology.Source, partition int32) int64 {
	for _, c := range s.checkpoints {
		for _, read := range c.Sources {
			if progress, ok := read.Partitions[partition]; ok && read.Step == source.Step && read.Topic == source.Topic {
				return progress.Offset
			}
		}
	}
	return kafka.NoEnd
}

// narrow cuts each partition's stretch in proportion, if they are too long together.
func (s *search) narrow(ctx context.Context, at batch.Position, near time.Time) (err error) {
	var total int64
	for _, part := range s.stretches {
		total += part.to - part.from
	}
	if total <= s.options.Scan {
		return nil
	}
	s.notes = append(s.notes, fmt.Sprintf("of %d records, only the %d nearest in time were read, so joins, aggregates and ranks may lack rows; "+
		"raise --scan to read more", total, s.options.Scan))
	centres := map[string][]int64{}
	for i := range s.stretches {
		part := &s.stretches[i]
		topic, centre := part.source.Topic, part.to
		if topic != "" && !near.IsZero() && centres[topic] == nil {
			if centres[topic], err = s.services.Kafka.OffsetsAt(ctx, topic, near); err != nil {
				return err
			}
		}
		switch {
		case topic == "":
			continue
		case part.source.ID == at.Source && part.partition == at.Partition:
			centre = at.Offset
		case int(part.partition) < len(centres[topic]):
			centre = centres[topic][part.partition]
		}
		length := max(int64(float64(part.to-part.from)*float64(s.options.Scan)/float64(total)), 1)
		part.from = max(min(centre-length/2, part.to-length), part.from)
		part.to = part.from + length
	}
	return nil
}

func (s *search) feed(ctx context.Context, dry *preview.Dry, part stretch) error {
	run := func(rows *batch.Batch, failures *batch.Failures) error {
		if dry.State.Bytes() > s.plan.StateMemory {
			return errors.New("the re-run's state has passed state_memory; lower --scan")
		}
		return dry.Feed(part.source, rows, failures)
	}
	if part.source.Bounded {
		return feedBounded(ctx, dry, part, run)
	}
	decoder, progress := part.source.NewRecordDecoder(), sources.StartAt(part.from)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wake, records := make(chan struct{}, 1), []kafka.Record(nil)
	tail := s.services.Kafka.Tail(ctx, kafka.FetchRequest{Topic: part.source.Topic, Partition: part.partition, Offset: part.from}, part.to, wake)
	for {
		var err error
		switch records, err = tail.Read(records, batch.Size); {
		case err != nil:
			return fmt.Errorf("topic %s: %w", part.source.Topic, err)
		case len(records) > 0:
			s.keepTraceparents(part, records)
			rows, failures, err := decoder.Decode(ctx, part.partition, records, &progress)
			if err == nil {
				err = run(rows, failures)
			}
			if err != nil {
				return err
			}
		case tail.Ended():
			return nil
		default:
			select {
			case <-wake:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
}

func (s *search) keepTraceparents(part stretch, records []kafka.Record) {
	for at := range s.wanted {
		if record, ok := kafka.FindOffset(records, at.Offset); ok && at.Source == part.source.ID && at.Partition == part.partition {
			s.traceparents[at] = bytes.Clone(record.Headers.Get(lineage.Header))
		}
	}
}

func feedBounded(ctx context.Context, dry *preview.Dry, part stretch, run func(*batch.Batch, *batch.Failures) error) error {
	reader, err := part.source.Rows().OpenAfter(ctx, batch.Position{}, "", dry.Variables.Start)
	if err != nil {
		return fmt.Errorf("source %s: %w", part.source.Step, err)
	}
	defer reader.Close()
	for millis := time.Now().UnixMilli(); ; {
		rows, failures, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("source %s: %w", part.source.Step, err)
		}
		if part.to != 0 &&
			!slices.ContainsFunc(rows.Meta, func(m batch.Meta) bool { return m.Partition == part.partition && m.Offset == part.from }) {
			continue
		}
		for row := range rows.Meta {
			meta := &rows.Meta[row]
			meta.Source, meta.Version = part.source.ID, batch.SourceVersion(millis, meta.Partition, meta.Offset)
		}
		part.source.Admit(rows, failures, &sources.Progress{})
		if err := run(rows, failures); err != nil || part.to != 0 {
			return err
		}
	}
}
