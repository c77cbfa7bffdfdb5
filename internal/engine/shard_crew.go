package engine

import (
	"context"
	"slices"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
)

// What a shard does as a member of a crew. Before it joins that of its process, and after it has left, it is in one of its own.

// workAlone cannot wait, as nobody else knows the crew.
func (s *shard) workAlone(ctx context.Context) (err error) {
	s.mate, err = newCrew("", s.committer.transactor, s.run.deployment.Shards).join(ctx, s.number)
	return err
}

// commitApart is for a full shard that trades no rows. A round would stop the others, and cut their blocks short.
func (s *shard) commitApart(ctx context.Context) error {
	defer func(member *mate) { s.mate = member }(s.mate)
	if err := s.workAlone(ctx); err != nil {
		return err
	}
	return s.commit(ctx, false)
}

// begin makes the first commit, which proves the ownership, gives deliveries a lease, and names the crew that the shard then joins.
func (s *shard) begin(ctx context.Context) (err error) {
	if s.run.deployment.Shards > 1 {
		if s.crew, err = s.run.crews.open(ctx, s.run.deployment); err != nil {
			return err
		}
	}
	if err := s.workAlone(ctx); err != nil {
		return err
	}
	if err := s.commit(ctx, true); err != nil {
		return err
	}
	s.deliver()
	return nil
}

func (s *shard) joinCrew(ctx context.Context) (err error) {
	if s.crew == nil {
		return nil
	}
	// A shard that has been fenced meanwhile should not take the others with it.
	select {
	case out := <-s.committer.spare:
		s.committer.spare <- out
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if s.membership, err = s.crew.join(ctx, s.number); err != nil {
		return err
	}
	if s.mate = s.membership; s.exchange == nil {
		return nil
	}
	return s.commit(ctx, false) // for the pipes' tokens
}

// quitCrew follows the end of the shard's goroutines.
func (s *shard) quitCrew() {
	if s.membership != nil {
		s.membership.quit()
	}
}

// crewID is what the shard's next checkpoint must name.
func (s *shard) crewID() string {
	if s.crew == nil || s.stopping {
		return ""
	}
	return s.crew.id
}

func (s *shard) hand(shard int, p flow.Parcel) bool {
	handed := parcel{Parcel: p}
	if p.HasRows() {
		handed.news = slices.Clone(s.stamps.latest(s.versions.Commit))
	}
	return s.mate.hand(shard, handed)
}

func (s *shard) takeParcel() (found bool, err error) {
	p, found := s.mate.take()
	if !found {
		return false, nil
	}
	if s.markedAt.IsZero() {
		s.markedAt = time.Now()
	}
	for shard, news := range p.news {
		s.stamps.hear(shard, news)
	}
	return true, s.flow.Take(p.Parcel)
}

// meet is flow.Config.Meet.
func (s *shard) meet(ctx context.Context) (more bool, err error) {
	more, err = s.mate.anyParcels(ctx)
	for found := more; found && err == nil; {
		found, err = s.takeParcel()
	}
	return more, err
}

// endTrade follows a Settle, and reports whether parcels have made the shard's commit a part of others'.
func (s *shard) endTrade() bool {
	if s.exchange == nil {
		return false
	}
	spills, traded := s.mate.emptyPipes()
	for _, spilled := range spills {
		for _, p := range spilled.parcels {
			p.Post(spilled.to)
		}
		s.out.Add(s.topics.ofShard(deployment.ExchangeTopic, spilled.to), tokenRecord(spilled.token))
	}
	return traded
}

// A watermark that has had no effect waits for markCommits commits, but no longer than markPatience.
const markCommits, markPatience = 8, 8 * time.Second

// marksDue reports whether such watermarks need a commit of their own by now. A replay goes by those in checkpoints.
func (s *shard) marksDue() bool {
	patience := min(markCommits*s.run.interval(true), markPatience)
	return !s.markedAt.IsZero() && (s.signals.draining.Load() || time.Since(s.markedAt) > patience)
}

// noteJoint adds to a checkpoint which commits are in its transaction.
func noteJoint(c *deployment.Checkpoint, t *transaction) {
	joint := make([]int64, len(t.commits))
	copy(joint, c.Joint)
	for shard, commit := range t.commits {
		if commit != 0 {
			joint[shard] = commit
		}
	}
	c.Joint = joint
}
