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
	shard   *shard
	inputs  *inputs
	source  *topology.Source
	reader  *sources.Ahead // nil until the first rows are wanted, and after the last
	place   deployment.BoundedPlace
	portion *sources.Portion
}

func (in *inputs) openBounded(source *topology.Source) {
	if s := in.shard; s.loads() {
		b := &boundedInput{shard: s, inputs: in, source: source, place: s.previous.Source(source.Step, "").Place}
		b.place.Ended = b.place.Ended || s.previous.Load.Done
		in.all = append(in.all, &pacedInput{input: b, source: source})
	}
}

func (b *boundedInput) feed(ctx context.Context, _ int) (int, error) {
	err := b.read(ctx)
	if errors.Is(err, io.EOF) {
		b.close()
		b.place.Ended, b.place.Read = true, b.place.Size
		signal(b.shard.signals.wake)
		return 0, nil
	} else if err != nil {
		return 0, &flow.StepError{Step: b.source.Step, Err: err}
	}
	millis, rows, failures := b.shard.previous.Load.Millis, b.portion.Rows, &b.portion.Failures
	for row := range rows.Meta {
		meta := &rows.Meta[row]
		meta.Source, meta.Version = b.source.ID, batch.SourceVersion(millis, meta.Partition, meta.Offset)
		b.place.Part, b.place.Offset = meta.Partition, meta.Offset
	}
	b.place.Read, b.place.Size, b.place.Bookmark = b.portion.Done, b.portion.Total, b.portion.Bookmark
	b.inputs.noteDrift(b.source, b.portion)
	b.source.Admit(rows, failures, &sources.Progress{})
	return rows.Len(), b.shard.flow.Feed(b.source, rows, failures)
}

func (b *boundedInput) read(ctx context.Context) (err error) {
	if b.reader == nil {
		b.reader, err = sources.ReadAhead(ctx, func(ctx context.Context) (sources.Reader, error) {
			last := batch.Position{Partition: b.place.Part, Offset: b.place.Offset}
			return b.source.Rows().OpenAfter(ctx, last, b.place.Bookmark, b.shard.variables.Start)
		})
		if err != nil {
			return err
		}
	}
	b.portion, err = b.reader.Next(ctx)
	return err
}

func (b *boundedInput) record(at batch.Position) (kafka.Record, bool) {
	metas := b.portion.Rows.Meta
	row := sort.Search(len(metas), func(row int) bool { return metas[row].Offset >= at.Offset })
	if row == len(metas) || metas[row].Position != at {
		return kafka.Record{}, false
	}
	raw, found := b.portion.Raw(row)
	return kafka.Record{Value: raw}, found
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
		b.reader.Close()
		b.reader = nil
	}
}
