package replay

import (
	"context"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/ledger"
	"streamer/internal/kafka"
	"streamer/internal/sources"
	"streamer/topology"
)

// warmUp is how many records before a range are read, so that its first rows are known to be late if they are.
const warmUp = 4 * batch.Size

// survey is a reading of one partition for its event times.
type survey struct {
	source          *topology.Source
	partition       int
	progress        sources.Progress
	first, last     int64 // the event times in the range, but for late rows
	closes, earlier int64 // the watermark that closes the windows that are replaced, and the least time that bears on them
	from            int64 // the first offset that may bear on them
}

// widen finds the closed windows that the range's records fall in, and the offsets that make those whole.
func (r *ranging) widen(ctx context.Context) error {
	var surveys []*survey
	for _, source := range r.plan.Sources {
		for p, bound := range r.job.Range.Topics[source.Topic] {
			if len(r.windowedBy(source)) > 0 {
				start := sources.StartAt(max(bound.From-warmUp, r.floor(source, p), r.held[source.Topic].starts[p]))
				surveys = append(surveys, &survey{source: source, partition: p, progress: start,
					first: batch.EndOfTime, last: batch.NoTime, closes: batch.NoTime, earlier: batch.EndOfTime})
			}
		}
	}
	if err := each(ctx, surveys, r.findTimes); err != nil {
		return err
	}
	for _, shape := range r.shapes {
		if len(shape.windows) > 0 {
			r.findWindows(shape, surveys)
		}
	}
	surveys = slices.DeleteFunc(surveys, func(s *survey) bool { return s.closes == batch.NoTime })
	if err := each(ctx, surveys, r.findWhole); err != nil {
		return err
	}
	for _, s := range surveys {
		bound := r.bound(s)
		if bound.ReadFrom == bound.ReadTo {
			bound.ReadFrom, bound.ReadTo = s.from, s.from
		}
		bound.ReadFrom, bound.ReadTo = min(bound.ReadFrom, s.from), max(bound.ReadTo, s.progress.Offset)
	}
	return nil
}

func each(ctx context.Context, surveys []*survey, do func(context.Context, *survey) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, s := range surveys {
		group.Go(func() error { return do(ctx, s) })
	}
	return group.Wait()
}

func (r *ranging) windowedBy(source *topology.Source) (shapes []*shape) {
	for _, shape := range fedBy(r.plan, source.Step, r.shapes) {
		if len(shape.windows) > 0 {
			shapes = append(shapes, shape)
		}
	}
	return shapes
}

func (r *ranging) bound(s *survey) *ledger.Bound {
	return &r.job.Range.Topics[s.source.Topic][s.partition]
}

func (r *ranging) findTimes(ctx context.Context, s *survey) error {
	bound, start := r.bound(s), s.progress.Offset
	if bound.From == bound.To {
		return nil
	}
	return r.read(ctx, s, bound.To, func(rows *batch.Batch) bool {
		for i := range rows.Meta {
			if row := &rows.Meta[i]; row.Offset >= bound.From && row.Time != batch.NoTime && !row.Late {
				s.first, s.last = min(s.first, row.Time), max(s.last, row.Time)
			} else if row.Offset >= bound.From && row.Late {
				bound.ReadFrom = min(bound.ReadFrom, start) // so that the replay finds it late too, and keeps its letter
			}
		}
		return true
	})
}

// findWindows gives a table of windows its scope.
func (r *ranging) findWindows(shape *shape, surveys []*survey) {
	first, last, step := batch.EndOfTime, batch.NoTime, shape.target.Node.Step
	var feeding []*survey
	for _, s := range surveys {
		if slices.Contains(shape.sources, s.source) {
			first, last, feeding = min(first, s.first), max(last, s.last), append(feeding, s)
		}
	}
	scope := ledger.Scope{Windowed: true, From: first, To: first}
	if first <= last {
		// The live feed still has the open windows, and would write over them.
		scope.To = max(min(shape.lastEnd(last), r.closed(step)), first)
		if _, open := shape.starts(first, scope.To); scope.To < shape.lastEnd(last) {
			r.note("%s: the windows from %s on are still open in the live feed, and stay as they are",
				shape.target.Name(), timeOf(open).Format(time.RFC3339))
		}
		if start, next := shape.starts(first, scope.To); start == next {
			scope.To = first
		} else {
			// The watermark may lie within an open window, whose rows and dead letters are no part of the range.
			_, scope.To = shape.windows[0].Windows(next - 1)
			// Every row is a part of it, with its dead letter, that falls in no earlier window.
			_, kept := shape.windows[0].Windows(start - 1)
			scope.From = min(first, kept)
		}
	}
	if r.job.Range.Steps[step] = scope; scope.From < scope.To {
		for _, s := range feeding {
			s.closes, s.earlier = max(s.closes, scope.To), min(s.earlier, shape.firstNeeded(first))
		}
	}
}

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

// closed returns the watermark up to which every shard of the live feed has delivered a table's windows.
func (r *ranging) closed(step string) int64 {
	least := batch.EndOfTime
	for _, c := range r.checkpoints {
		closed, known := c.Closed[step]
		if !known {
			return batch.NoTime
		}
		least = min(least, closed)
	}
	return least
}

// findWhole finds the offsets that hold all of the windows' records. Most event times run at most a little ahead of
// their records' timestamps, so the broker's time index tells where those begin. They end where whatever follows is too late.
func (r *ranging) findWhole(ctx context.Context, s *survey) error {
	topic, bound := s.source.Topic, r.bound(s)
	offsets, err := r.services.Kafka.OffsetsAt(ctx, topic, timeOf(s.earlier).Add(-sources.FutureSlack))
	if err != nil {
		return err
	}
	floor, start, delivered := r.floor(s.source, s.partition), r.held[topic].starts[s.partition], r.delivered[topic][s.partition]
	cut := offsets[s.partition] <= start
	if early := deployment.ProgressOf(r.checkpoints, s.source.Step, topic).Partitions[int32(s.partition)].Early; !cut && early.Lead > 0 {
		sooner, err := r.services.Kafka.OffsetsAt(ctx, topic, timeOf(s.earlier-early.Lead))
		if err != nil {
			return err
		}
		from, to, some := early.Lost(start, early.Greatest)
		cut = some && sooner[s.partition] <= start && overlap([]timeSpan{{from, to}}, s.earlier, s.closes)
	}
	if cut && start > floor && start < r.held[topic].ends[s.partition] {
		return refuse("the windows from %s on may have had records that partition %d of %s no longer holds; replay a later range",
			timeOf(s.earlier).Format(time.RFC3339), s.partition, topic)
	}
	s.from = max(min(offsets[s.partition], delivered), floor, start)
	if err := r.findEarly(ctx, s, max(floor, start)); err != nil {
		return err
	}
	if bound.From == bound.To {
		s.progress = sources.StartAt(s.from)
	}
	open := func(*batch.Batch) bool { return s.source.Watermark(&s.progress) < s.closes }
	if !open(nil) {
		return nil
	}
	return r.read(ctx, s, delivered, open)
}

// findEarly moves a survey's first offset back to any record that came long before its event time. Only reading shows those.
func (r *ranging) findEarly(ctx context.Context, s *survey, oldest int64) error {
	if oldest >= s.from {
		return nil
	}
	before := &survey{source: s.source, partition: s.partition, progress: sources.StartAt(oldest)}
	return r.read(ctx, before, s.from, func(rows *batch.Batch) bool {
		at := slices.IndexFunc(rows.Meta, func(row batch.Meta) bool { return s.earlier <= row.Time && row.Time < s.closes })
		if at >= 0 {
			s.from = rows.Meta[at].Offset
		}
		return at < 0
	})
}

// floor returns the first offset that the tables will have rows of.
func (r *ranging) floor(source *topology.Source, partition int) int64 {
	earliest, _ := r.earliest(deployment.ProgressOf(r.checkpoints, source.Step, source.Topic), partition)
	if bound := r.job.Range.Topics[source.Topic][partition]; bound.From < bound.To {
		return min(earliest, bound.From)
	}
	return earliest
}

// read decodes a partition from where its survey stands, up to an offset or until see returns false.
func (r *ranging) read(ctx context.Context, s *survey, end int64, see func(*batch.Batch) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wake, decoder := make(chan struct{}, 1), s.source.NewRecordDecoder()
	s.progress.Findings, s.progress.Again = r.findings(s.source, s.partition), true
	tail := r.services.Kafka.Tail(ctx, kafka.FetchRequest{Topic: s.source.Topic, Partition: int32(s.partition), Offset: s.progress.Offset}, end, wake)
	var records []kafka.Record
	for more := true; more && !tail.Ended(); s.progress.Offset = tail.Position() {
		var err error
		if records, err = tail.Read(records, batch.Size); err != nil {
			return err
		}
		if len(records) > 0 {
			rows, _, err := decoder.Decode(ctx, int32(s.partition), records, &s.progress)
			if err != nil {
				return err
			}
			more = see(rows)
		} else if !tail.Ended() {
			select {
			case <-wake:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}
