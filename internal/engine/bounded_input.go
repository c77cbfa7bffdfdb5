package engine

import (
	"context"
	"errors"
	"io"
	"sort"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/internal/sources"
	"streamer/topology"
)

// boundedInput is a whole bounded source.
type boundedInput struct {
	shard  *shard
	inputs *inputs
	source *topology.Source
	reader sources.Reader // nil until the first rows are wanted, and after the last
	place  deployment.BoundedPlace
	rows   *batch.Batch
}

func (in *inputs) openBounded(source *topology.Source) {
	if s := in.shard; s.loads() {
		b := &boundedInput{shard: s, inputs: in, source: source, place: s.previous.Source(source.Step, "").Place}
		b.place.Ended = b.place.Ended || s.previous.Load.Done
		in.all = append(in.all, &pacedInput{input: b, source: source})
	}
}

func (b *boundedInput) feed(ctx context.Context, _ int) (int, error) {
	failures, err := b.read(ctx)
	if errors.Is(err, io.EOF) {
		b.close()
		b.place.Ended, b.place.Read = true, b.place.Size
		signal(b.shard.signals.wake)
		return 0, nil
	} else if err != nil {
		return 0, &flow.StepError{Step: b.source.Step, Err: err}
	}
	millis := b.shard.previous.Load.Millis
	for row := range b.rows.Meta {
		meta := &b.rows.Meta[row]
		meta.Source, meta.Version = b.source.ID, batch.SourceVersion(millis, meta.Partition, meta.Offset)
		b.place.Part, b.place.Offset = meta.Partition, meta.Offset
	}
	b.place.Read, b.place.Size = b.reader.Progress()
	if reader, ok := b.reader.(sources.Bookmarked); ok {
		b.place.Bookmark = reader.Bookmark()
	}
	if reader, ok := b.reader.(sources.Drifting); ok {
		b.inputs.noteDrift(b.source, reader)
	}
	b.source.Admit(b.rows, failures, &sources.Progress{})
	return b.rows.Len(), b.shard.flow.Feed(b.source, b.rows, failures)
}

func (b *boundedInput) read(ctx context.Context) (failures *batch.Failures, err error) {
	if b.reader == nil {
		reader, err := b.source.Rows().OpenAfter(ctx, batch.Position{Partition: b.place.Part, Offset: b.place.Offset},
			b.place.Bookmark, b.shard.variables.Start)
		if err != nil {
			return nil, err
		}
		b.reader = reader
	}
	b.rows, failures, err = b.reader.Read()
	return failures, err
}

func (b *boundedInput) record(at batch.Position) (kafka.Record, bool) {
	row := sort.Search(b.rows.Len(), func(row int) bool { return b.rows.Meta[row].Offset >= at.Offset })
	if row == b.rows.Len() || b.rows.Meta[row].Position != at {
		return kafka.Record{}, false
	}
	raw := b.reader.Raw(row)
	return kafka.Record{Value: raw}, raw != nil
}

func (*boundedInput) pace() int64 { return batch.NoTime }

func (b *boundedInput) mark(time.Time) flow.Mark {
	if b.place.Ended {
		return flow.Mark{Time: batch.EndOfTime}
	}
	return flow.Mark{Time: batch.NoTime}
}

func (b *boundedInput) backlog() int64 { return 0 }

func (b *boundedInput) ended() bool { return b.place.Ended }

func (b *boundedInput) save(into *deployment.SourceProgress) bool {
	moved := into.Place != b.place
	into.Place = b.place
	return moved
}

func (b *boundedInput) close() {
	if b.reader != nil {
		_ = b.reader.Close()
		b.reader = nil
	}
}
