package sources

import (
	"context"
	"errors"
	"slices"
	"time"

	"streamer/internal/kafka"
)

// A partition's time is the largest of its timestamps so far, so that versions rise with offsets. One timestamp that
// is ahead would lend its time to all that follow, and they would beat later records of other partitions. So such
// a timestamp is corrected. That takes the clock and the records behind it, so it is decided once, and written down.

const (
	// leap is how far, in ms, a timestamp may be ahead of its partition or of the clock without being looked into.
	leap = 10_000
	// lookAhead is how many records after a leap are asked.
	lookAhead = 16
	// leastWitnesses is how many of those must be back at the earlier time, where the clock proves nothing.
	leastWitnesses = 8
	// mostCorrections bounds a checkpoint.
	mostCorrections = 64
)

// Correction says that in the offsets From to To, a timestamp above Above counts as As. Times are in ms.
type Correction struct {
	From  int64 `json:"from"`
	To    int64 `json:"to"`
	Above int64 `json:"above"`
	As    int64 `json:"as"`
}

// Corrections are a partition's, in the order in which they were made. They are never changed in place, and may be nil.
type Corrections struct {
	List []Correction `json:"list"`
	// Forgotten is the offset below which the partition's time is not known, as there were more than the list holds.
	Forgotten int64 `json:"forgotten,omitempty"`
}

func (c *Corrections) list() []Correction {
	if c == nil {
		return nil
	}
	return c.List
}

func (c Correction) apply(offset, millis int64) int64 {
	if c.From <= offset && offset <= c.To && millis > c.Above {
		return c.As
	}
	return millis
}

// with adds a correction, made when the partition's time was clock. Where it makes next to no difference, as with one
// fast producer among others, the last one grows instead. It returns the time that the records count as.
func (c *Corrections) with(next Correction, clock int64) (_ *Corrections, as int64) {
	grown := &Corrections{List: slices.Clone(c.list())}
	if c != nil {
		grown.Forgotten = c.Forgotten
		last := &grown.List[len(grown.List)-1]
		if above := min(last.Above, next.Above); last.To < next.From && clock <= above && next.As-clock <= leap {
			last.To, last.Above = next.To, above
			return grown, last.As
		}
	}
	if grown.List = append(grown.List, next); len(grown.List) > mostCorrections {
		grown.Forgotten, grown.List = max(grown.Forgotten, grown.List[0].To+1, grown.List[1].From), grown.List[1:]
	}
	return grown, next.As
}

// Reach reports whether a correction begins at an offset or before it.
func (c *Corrections) Reach(offset int64) bool {
	return slices.ContainsFunc(c.list(), func(c Correction) bool { return c.From <= offset })
}

// Apply returns the time that a record counts as.
func (c *Corrections) Apply(r kafka.Record) (millis int64) {
	for _, correction := range c.list() {
		r.Time = correction.apply(r.Offset, r.Time)
	}
	return r.Time
}

// TimeAt returns the time of a partition that has been read from one offset up to another. c is not nil.
func (c *Corrections) TimeAt(ctx context.Context, client *kafka.Client, topic string, partition int32, from, to int64) (clock int64, err error) {
	for _, correction := range c.list() {
		if correction.From < to {
			clock = max(clock, correction.As)
		}
	}
	err = client.Scan(ctx, topic, partition, max(from, c.Forgotten), to, func(r kafka.Record) error {
		clock = max(clock, c.Apply(r))
		return nil
	})
	return clock, err
}

// partitionClock gives records their partition's time.
type partitionClock struct {
	source *Source
	times  []int64
	// fast says that most of the topic's newest records were ahead of the clock, at askedAt.
	fast    bool
	askedAt time.Time
}

// read returns the partition's time at each record, and moves p on.
func (c *partitionClock) read(ctx context.Context, partition int32, records []kafka.Record, p *Progress) (_ []int64, err error) {
	c.times = c.times[:0]
	for i := range records {
		c.times = append(c.times, records[i].Time)
	}
	for _, correction := range p.Corrections.list() {
		for i := 0; i < len(records) && correction.To >= records[0].Offset; i++ {
			c.times[i] = correction.apply(records[i].Offset, c.times[i])
		}
	}
	for i := range records {
		if c.times[i]-p.RecordTime > leap && !p.Again {
			if err := c.judge(ctx, partition, records, i, p); err != nil {
				return nil, err
			}
		}
		p.RecordTime = max(p.RecordTime, c.times[i])
		c.times[i] = p.RecordTime
	}
	return c.times[:len(records)], nil
}

// judge corrects a leap, and the records that leap with it, if the clock or the records behind them show it to be wrong.
func (c *partitionClock) judge(ctx context.Context, partition int32, records []kafka.Record, i int, p *Progress) (err error) {
	now, leapt := time.Now().UnixMilli(), c.times[i]
	future := leapt > now+leap
	if future {
		// If the whole topic is ahead, it is in order as it is, and our own clock may be the wrong one.
		if err := c.askTopic(ctx, now); err != nil {
			return err
		}
		future = !c.fast
	}
	backlog := len(records) > lookAhead && len(records)-i <= lookAhead
	if len(c.times) == len(records) && (future || backlog) {
		if err := c.peek(ctx, partition, records[len(records)-1].Offset+1); err != nil {
			return err
		}
	}
	rest, as := c.times[i:], now
	run := len(rest)
	if future {
		if back := slices.IndexFunc(rest, func(t int64) bool { return t <= now+leap }); back >= 0 {
			run, as = back, rest[back]
		}
	} else if run = outvoted(rest, p.RecordTime); run > 0 {
		as = rest[run]
	} else {
		return nil
	}
	wrong := rest[:min(run, len(records)-i)]
	correction := Correction{From: records[i].Offset, To: records[i+len(wrong)-1].Offset, Above: slices.Min(wrong) - 1, As: max(as, p.RecordTime)}
	p.Corrections, as = p.Corrections.with(correction, p.RecordTime)
	for w := range wrong {
		wrong[w] = as
	}
	return nil
}

// outvoted returns how many times leap at the start, if more than that then go on from the time before the leap; or else 0.
func outvoted(times []int64, before int64) int {
	times = times[:min(len(times), lookAhead+1)]
	back := func(t int64) bool { return t < times[0]-leap }
	run := slices.IndexFunc(times, back)
	if run < 0 || run > 1 && before == 0 { // a partition's first records may be followed by a backfill
		return 0
	}
	witnesses := 0
	for _, t := range times[run:] {
		if !back(t) || t < before-leap {
			break
		}
		witnesses++
	}
	if witnesses < leastWitnesses || witnesses <= run {
		return 0
	}
	return run
}

// peek appends the times of some records behind the batch, so that its end decides nothing.
func (c *partitionClock) peek(ctx context.Context, partition int32, from int64) error {
	client, topic, size := c.source.kafka, c.source.Topic, len(c.times)
	if client == nil {
		return nil
	}
	return kafka.Wait(ctx, func() error {
		c.times = c.times[:size]
		ends, err := client.EndOffsets(ctx, topic, true)
		if err != nil || int(partition) >= len(ends) {
			return ignoreNoTopic(err)
		}
		return client.Scan(ctx, topic, partition, from, min(from+lookAhead, ends[partition]), func(r kafka.Record) error {
			c.times = append(c.times, r.Time)
			return nil
		})
	})
}

func (c *partitionClock) askTopic(ctx context.Context, now int64) error {
	if time.Since(c.askedAt) < time.Second {
		return nil
	}
	var ahead, all int
	err := c.source.visitNewest(ctx, lookAhead, func(r kafka.Record) error {
		if all++; r.Time > now+leap {
			ahead++
		}
		return nil
	})
	c.fast, c.askedAt = ahead > 1 && 2*ahead > all, time.Now()
	return err
}

// visitNewest visits up to count of the last records of each partition, some perhaps twice.
func (s *Source) visitNewest(ctx context.Context, count int64, visit func(kafka.Record) error) error {
	if s.kafka == nil {
		return nil
	}
	var failed error // kept from Wait, which would try again
	err := kafka.Wait(ctx, func() error {
		ends, err := s.kafka.EndOffsets(ctx, s.Topic, true)
		for partition := 0; partition < len(ends) && err == nil && failed == nil; partition++ {
			err = s.kafka.Scan(ctx, s.Topic, int32(partition), ends[partition]-count, ends[partition], func(r kafka.Record) error {
				if failed == nil {
					failed = visit(r)
				}
				return nil
			})
		}
		return ignoreNoTopic(err)
	})
	return errors.Join(err, failed)
}

func ignoreNoTopic(err error) error {
	if errors.Is(err, kafka.ErrNoTopic) {
		return nil
	}
	return err
}
