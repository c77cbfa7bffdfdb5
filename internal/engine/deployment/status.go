package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/sinks"
)

// Status is where a topology stands, as Kafka has it.
type Status struct {
	Sources []SourceStatus
	Shards  []ShardStatus
	// Counts holds the rows since the first run. A row counts as written once it has been delivered.
	Counts flow.Counts
	// StepBytes is the state of each step that has any.
	StepBytes map[string]int64
	// Idle names the processes that have no shard.
	Idle []string
	// Replay holds the flags of a replay or rebuild that has not ended.
	Replay string
	// Damage says which part of the deployment is lost, and how to mend that.
	Damage string

	checkpoints []*Checkpoint
	backfilled  map[string][]sinks.Offsets
	swapping    bool
}

// SourceStatus is how far one source has been read, by all shards or by some.
type SourceStatus struct {
	Source string `json:"source"`
	Topic  string `json:"topic,omitempty"`
	// Lag counts the offsets that are unread, or whose rows are undelivered.
	// It is nil for a bounded source, and for a topic that is gone.
	Lag *int64 `json:"lag,omitempty"`
	// Lost counts the offsets that retention has removed before they were read.
	Lost int64 `json:"lost,omitempty"`
	// Loaded is the share of a bounded source that has been read, if that is known.
	Loaded    *float64  `json:"loaded,omitempty"`
	Watermark time.Time `json:"watermark,omitzero"`
	// Holdup says what holds the watermark back, if that is not just the next record.
	Holdup   string    `json:"holdup,omitempty"`
	LastRead time.Time `json:"last_read,omitzero"`
	// Newest is Kafka's timestamp of the newest record whose rows have been delivered.
	Newest time.Time `json:"newest,omitzero"`
}

// ShardStatus is one shard's owner and last commit.
type ShardStatus struct {
	Shard int `json:"shard"`
	// Owner is a process, as host:pid, or empty.
	Owner      string `json:"owner"`
	Commit     int64  `json:"commit"`
	StateBytes int64  `json:"state_bytes"`
	// Undelivered is true while committed rows are not known to be in ClickHouse.
	Undelivered bool `json:"undelivered"`
	// UndeliveredRows counts them.
	UndeliveredRows int64 `json:"undelivered_rows,omitempty"`
	// Waiting says why the shard does not go on.
	Waiting string `json:"waiting,omitempty"`
}

// Status reads the checkpoints and the group. It changes nothing. path is the topology's Args.
func (d *Deployment) Status(ctx context.Context, path string) (Status, error) {
	status := Status{Counts: flow.Counts{}, StepBytes: map[string]int64{}}
	if d.Ledger.Job != nil {
		status.Replay = d.Ledger.Job.Flags
	}
	checkpoints, err := d.Verified(ctx, path)
	if errors.Is(err, ErrRefused) {
		status.Damage = err.Error()
	} else if err != nil {
		return status, err
	}
	status.Shards = make([]ShardStatus, len(checkpoints))
	status.checkpoints, status.backfilled, status.swapping = checkpoints, d.Ledger.Backfilled, d.Ledger.Swaps()
	members, err := d.kafka.GroupMembers(ctx, d.group)
	if err != nil {
		return status, err
	}
	for _, member := range members {
		if len(member.Shards) == 0 {
			status.Idle = append(status.Idle, member.Label)
		}
	}
	for shard, c := range checkpoints {
		s := &status.Shards[shard]
		if i := slices.IndexFunc(members, func(m kafka.MemberInfo) bool { return slices.Contains(m.Shards, shard) }); i >= 0 {
			s.Owner = members[i].Label
		}
		if s.Shard = shard; c != nil {
			s.Commit, s.StateBytes, s.Undelivered, s.UndeliveredRows = c.Commit, c.StateBytes, c.Undelivered(), c.UndeliveredRows()
			status.Counts.Add(c.DoneCounts())
			for step, size := range c.StepBytes {
				status.StepBytes[step] += size
			}
		}
		if len(members) > 0 {
			s.Waiting = whyWaiting(s.Owner, c, checkpoints[0])
		}
	}
	status.Sources, err = SourcesOf(ctx, d.kafka, checkpoints)
	return status, err
}

// TableStatus is what is known to be wrong with a table, or may be.
type TableStatus struct {
	Table string `json:"table"`
	// Refused is true if a run would not go on with it.
	Refused bool `json:"refused"`
	// Missing is how many rows it lacks, if that is known.
	Missing int64  `json:"missing_rows,omitempty"`
	Problem string `json:"problem"`
}

// tablesTimeout keeps status quick while a store is away.
const tablesTimeout = 3 * time.Second

// Tables compares the tables that the last run wrote with the checkpoints. The error of a store that does not answer
// comes with what the checkpoints alone tell. path is the topology's Args.
func (s Status) Tables(ctx context.Context, stores sinks.Stores, path string) (tables []TableStatus, err error) {
	if s.swapping {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, tablesTimeout)
	defer cancel()
	reports, err := ReportTables(ctx, stores, s.checkpoints, func(_ string, record TableRecord) bool { return record.LeftAt == nil })
	for _, report := range reports {
		losses, notes := report.Judge(Remedies{Path: path}, s.checkpoints[0] == nil || s.checkpoints[0].Load.Done)
		if what := describeMissed(report.Table, report.Missed, s.backfilled[report.Table]); what != "" {
			notes = append(notes, Remedies{Path: path}.Short(what))
		}
		for _, loss := range losses {
			problem := fmt.Sprintf("%s; %s; to go on without them, run with %s", loss.What, loss.Instead, loss.Flag)
			tables = append(tables, TableStatus{report.Table, true, report.Found.Missing, problem})
		}
		for _, note := range notes {
			tables = append(tables, TableStatus{report.Table, false, report.Found.Missing, note})
		}
	}
	return tables, err
}

func whyWaiting(owner string, c, first *Checkpoint) string {
	switch {
	case owner == "":
		return "an owner: the group is sharing the shards out"
	case c == nil:
		return "its first commit"
	case c.Waiting != "":
		return c.Waiting
	case first != nil && first.Load.Millis != 0 && !first.Load.Done && c != first:
		return "the bounded sources, which shard 0 reads first"
	}
	return ""
}

// SourcesOf sums up some shards' checkpoints, of which any may be nil, against the topics' ends as they are now.
func SourcesOf(ctx context.Context, client *kafka.Client, checkpoints []*Checkpoint) ([]SourceStatus, error) {
	var all []SourceStatus
	for _, c := range checkpoints {
		if c == nil {
			continue
		}
		for _, source := range c.Sources {
			if slices.ContainsFunc(all, func(s SourceStatus) bool { return s.Source == source.Step && s.Topic == source.Topic }) {
				continue
			}
			status := SourceStatus{Source: source.Step, Topic: source.Topic}
			if err := status.fill(ctx, client, checkpoints); err != nil {
				return nil, fmt.Errorf("source %s: %w", source.Step, err)
			}
			all = append(all, status)
		}
	}
	return all, nil
}

func (s *SourceStatus) fill(ctx context.Context, client *kafka.Client, checkpoints []*Checkpoint) error {
	var starts, ends []int64
	if s.Topic != "" {
		var startErr, endErr error
		starts, startErr = client.StartOffsets(ctx, s.Topic)
		ends, endErr = client.EndOffsets(ctx, s.Topic, true)
		if err := cmp.Or(startErr, endErr); err == nil {
			s.Lag = new(int64)
		} else if !errors.Is(err, kafka.ErrNoTopic) {
			return err
		}
	}
	var marks []flow.Mark
	for _, c := range checkpoints {
		if c == nil || c.Source(s.Source, s.Topic) == nil {
			continue
		}
		source := c.Source(s.Source, s.Topic)
		if source.Watermark != nil {
			marks = append(marks, flow.Mark{Time: cmp.Or(source.Given, source.Watermark.Time), Idle: source.Watermark.Idle})
		}
		if place := source.Place; place.Ended {
			s.Loaded = new(1.0)
		} else if place.Size > 0 {
			s.Loaded = new(float64(place.Read) / float64(place.Size))
		}
		delivered := c.Reached()[s.Source]
		if c.Backlog != nil {
			delivered = c.Backlog.Sources[s.Source]
		}
		if at := time.UnixMilli(delivered.Newest).UTC(); delivered.Newest > 0 && at.After(s.Newest) {
			s.Newest = at
		}
		if s.Lag != nil {
			*s.Lag += c.UndeliveredOffsets()[s.Source]
		}
		for partition, progress := range source.Partitions {
			if at := time.UnixMilli(progress.ReadAt).UTC(); progress.ReadAt > 0 && at.After(s.LastRead) {
				s.LastRead = at
			}
			if int(partition) < min(len(starts), len(ends)) {
				s.Lost += max(starts[partition]-progress.Offset, 0)
				*s.Lag += max(ends[partition]-max(starts[partition], progress.Offset), 0)
			}
		}
	}
	if mark := flow.Least(marks).Time; mark != batch.NoTime && mark != batch.EndOfTime {
		s.Watermark = time.UnixMicro(mark).UTC()
	}
	stopped := !slices.ContainsFunc(checkpoints, func(c *Checkpoint) bool { return c == nil || !c.Run.Ended })
	s.Holdup = HoldupOf(checkpoints, s.Source, s.Topic, time.Now(), stopped, s.Lag != nil && *s.Lag > 0).Text
	return nil
}
