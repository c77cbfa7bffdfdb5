package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"streamer/internal/connect"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/ledger"
	"streamer/internal/kafka"
	"streamer/internal/retry"
	"streamer/sinks"
	"streamer/topology"
)

// Letters visits the dead letters that meet a filter and are still to be dealt with, by partition and offset.
// A letter is only lent. An error from visit ends the search, and is returned.
func Letters(ctx context.Context, t *topology.Topology, services *connect.Services, filter ledger.Filter, visit func(*sinks.Letter) error) error {
	s, err := open(ctx, t, services, Options{})
	if err != nil {
		return err
	}
	view, err := s.view(ctx)
	if err != nil {
		return err
	}
	return s.scanPending(ctx, view, true, func(l *sinks.Letter) error {
		if !filter.Picks(l) {
			return nil
		}
		return visit(l)
	})
}

// view returns the ledger with all that is settled by now: also what a redrive has taken in so far, and what is superseded.
func (s *session) view(ctx context.Context) (*ledger.Ledger, error) {
	view := *s.live.Ledger
	if view.Redrive == nil && view.Former == nil {
		return &view, nil
	}
	checkpoints, err := s.live.Checkpoints(ctx)
	if err != nil {
		return nil, err
	}
	view.EndRedrive(deployment.Places(checkpoints))
	if view.Former != nil {
		view.Settled = append(slices.Clip(view.Settled), superseded(&view, s.t.DeadLetters, checkpoints))
	}
	return &view, nil
}

// superseded selects the letters from before a reset whose records the feed reads again. A redrive would double their rows.
func superseded(l *ledger.Ledger, topic string, checkpoints []*deployment.Checkpoint) ledger.Selection {
	again := &ledger.Range{Topics: map[string][]ledger.Bound{}}
	for source, read := range deployment.ReadOf(checkpoints) {
		again.Topics[source] = make([]ledger.Bound, slices.Max(slices.Collect(maps.Keys(read.Partitions)))+1)
		for p, progress := range read.Partitions {
			again.Topics[source][p] = ledger.Bound{From: max(progress.First, l.Reused[source][p]), To: math.MaxInt64}
		}
	}
	selection := ledger.Selection{
		Number: l.Numbers + 1, Filter: ledger.Filter{Range: again}, Topic: topic, Shards: 1, Newest: l.Former.Time.UnixMilli(),
	}
	for p, end := range l.Former.LettersBefore {
		selection.Stretches = append(selection.Stretches, ledger.Stretch{Partition: int32(p), To: end})
	}
	return selection
}

// Tally is the dead letters of one step and cause.
type Tally struct {
	Step  string    `json:"step"`
	Code  string    `json:"code"`
	Count int64     `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Error is the message of the last one.
	Error string `json:"error"`
}

// Tallies counts what Letters would visit, the commonest first.
func Tallies(ctx context.Context, t *topology.Topology, services *connect.Services, filter ledger.Filter) ([]*Tally, error) {
	tallies := map[[2]string]*Tally{}
	err := Letters(ctx, t, services, filter, func(l *sinks.Letter) error {
		key, at := [2]string{l.Step, l.Code}, time.UnixMilli(l.Time).UTC()
		tally := cmp.Or(tallies[key], &Tally{Step: l.Step, Code: l.Code, First: at})
		if tallies[key] = tally; at.Before(tally.First) {
			tally.First = at
		}
		if tally.Count++; !at.Before(tally.Last) {
			tally.Last, tally.Error = at, l.Error
		}
		return nil
	})
	return slices.SortedFunc(maps.Values(tallies), func(a, b *Tally) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Step, b.Step), cmp.Compare(a.Code, b.Code))
	}), err
}

// letterVisitor is lent each record of the dead-letter topic, with a nil letter for one that is none.
type letterVisitor func(partition int32, offset int64, l *sinks.Letter) error

// letterEnds returns the offsets to read the dead-letter topic to.
// With stable they lie before any open transaction; else reading waits for their outcome.
func (s *session) letterEnds(ctx context.Context, stable bool) ([]int64, error) {
	ends, err := s.services.Kafka.EndOffsets(ctx, s.t.DeadLetters, stable)
	if errors.Is(err, kafka.ErrNoTopic) {
		return nil, nil
	}
	return ends, err
}

// scan visits the dead-letter topic from an offset of each partition, which may be missing, and returns the ends that it read to.
func (s *session) scan(ctx context.Context, from map[int32]int64, stable bool, visit letterVisitor) ([]int64, error) {
	ends, err := s.letterEnds(ctx, stable)
	for p := int32(0); err == nil && int(p) < len(ends); p++ {
		err = s.scanPartition(ctx, p, from[p], ends[p], visit)
	}
	return ends, err
}

func (s *session) scanPartition(ctx context.Context, partition int32, from, to int64, visit letterVisitor) error {
	var letters sinks.LetterReader
	return s.services.Kafka.Scan(ctx, s.t.DeadLetters, partition, from, to, func(record kafka.Record) error {
		l, err := letters.Read(partition, record)
		if err != nil && !errors.Is(err, sinks.ErrNoLetter) {
			return retry.Permanent(fmt.Errorf("dead letter %s:%d:%d: %w", s.t.DeadLetters, partition, record.Offset, err))
		}
		return visit(partition, record.Offset, l)
	})
}

// standing is Ledger.Standing for a letter that may be nil.
func (s *session) standing(view *ledger.Ledger, l *sinks.Letter) (standing ledger.Standing, selection int) {
	if l == nil {
		return ledger.Foreign, 0
	}
	return view.Standing(s.t.Name, s.t.DeadLetters, l)
}

func (s *session) scanPending(ctx context.Context, view *ledger.Ledger, stable bool, visit func(*sinks.Letter) error) error {
	_, err := s.scan(ctx, nil, stable, func(_ int32, _ int64, l *sinks.Letter) error {
		if standing, _ := s.standing(view, l); standing != ledger.Pending {
			return nil
		}
		return visit(l)
	})
	return err
}

// selectLetters gathers and counts the pending letters that meet a filter. see, if it is not nil, is shown each.
func (s *session) selectLetters(ctx context.Context, view *ledger.Ledger, number int,
	filter ledger.Filter, see func(*sinks.Letter)) (*ledger.Selection, int64, error) {
	selection, count := &ledger.Selection{Number: number, Filter: filter, Topic: s.t.DeadLetters, Shards: max(s.live.Shards, 1)}, int64(0)
	// A replay must know all the letters of its range, and a redrive may leave the newest to the next one.
	err := s.scanPending(ctx, view, see != nil, func(l *sinks.Letter) error {
		if filter.Picks(l) {
			if count++; see != nil {
				see(l)
			}
			selection.Add(l)
		}
		return nil
	})
	return selection, count, err
}

// tidy deletes settled letters from the start of each partition, and forgets the selections that have none left.
// The letters count as settled either way, so a failure is only reported.
func (s *session) tidy(ctx context.Context) {
	if err := s.trimLetters(ctx); err != nil && ctx.Err() == nil {
		s.Engine.Log.Warn("settled dead letters stay in their topic", "topic", s.t.DeadLetters, "cause", err)
	}
}

func (s *session) trimLetters(ctx context.Context) error {
	view, err := s.live.Store().Read(ctx)
	if err != nil {
		return err
	}
	topic, firstKept, needed := s.t.DeadLetters, map[int32]int64{}, map[int]bool{}
	// A topic that the user has named may have other readers.
	own := topic == s.t.Name+topology.DeadLettersSuffix
	var from map[int32]int64
	if own {
		if from, err = s.knownSettled(ctx, view); err != nil {
			return err
		}
	}
	ends, err := s.scan(ctx, from, true, func(partition int32, offset int64, l *sinks.Letter) error {
		standing, selection := s.standing(view, l)
		_, kept := firstKept[partition]
		if !kept && (standing != ledger.Settled || !own) {
			firstKept[partition], kept = offset, true
		}
		needed[selection] = needed[selection] || kept
		return nil
	})
	for p := int32(0); err == nil && own && int(p) < len(ends); p++ {
		before, kept := firstKept[p]
		if !kept {
			before = ends[p]
		}
		err = s.services.Kafka.Trim(ctx, topic, p, before)
	}
	if err != nil || len(view.Settled) == 0 {
		return err
	}
	_, err = s.live.Store().Update(ctx, func(l *ledger.Ledger) error {
		l.Settled = slices.DeleteFunc(l.Settled, func(selection ledger.Selection) bool {
			seen := slices.ContainsFunc(view.Settled, func(old ledger.Selection) bool { return old.Number == selection.Number })
			// Letters behind an open transaction have not been looked at.
			hidden := slices.ContainsFunc(selection.Stretches,
				func(s ledger.Stretch) bool { return int(s.Partition) < len(ends) && s.To > ends[s.Partition] })
			return seen && !hidden && selection.Topic == topic && !needed[selection.Number]
		})
		return nil
	})
	return err
}
