package engine

import (
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
)

// backlog holds the counts of a shard's written rows back until they are delivered. It belongs to the committer.
type backlog []heldCommit

type heldCommit struct {
	commit int64
	rows   flow.Counts
	// before is where the sources stood at the commit before it.
	before map[string]deployment.Delivered
}

func inheritBacklog(stored *deployment.Checkpoint) backlog {
	if stored.Backlog == nil {
		return nil
	}
	rows := flow.Counts{}
	rows.Add(stored.Backlog.Rows)
	return backlog{{stored.Outbox.Last(), rows, stored.Backlog.Sources}}
}

// hold takes the rows of a commit's blocks out of its counts.
func (b *backlog) hold(next *commit, last *deployment.Checkpoint) {
	if len(next.outboxed) == 0 {
		return
	}
	held := heldCommit{next.checkpoint.Commit, flow.Counts{}, last.Reached()}
	for _, step := range next.outboxed {
		for _, outcome := range []string{flow.Written, flow.Deleted} {
			if rows := next.counts[step][outcome]; rows != 0 {
				held.rows.Add(flow.Counts{step: {outcome: rows}})
				delete(next.counts[step], outcome)
			}
		}
	}
	*b = append(*b, held)
}

// reject takes rows off the commit that is being delivered.
func (b backlog) reject(commit int64, unwritten flow.Counts) {
	for _, held := range b {
		if held.commit == commit {
			held.rows.Add(unwritten)
		}
	}
}

// release returns the counts of what has been delivered by now, and what is left, if anything.
func (b *backlog) release(outbox deployment.Outbox) (done flow.Counts, left *deployment.Backlog) {
	done = flow.Counts{}
	for len(*b) > 0 && outbox.DeliveredThrough((*b)[0].commit) {
		done.Add((*b)[0].rows)
		*b = (*b)[1:]
	}
	if len(*b) == 0 {
		return done, nil
	}
	left = &deployment.Backlog{Rows: flow.Counts{}, Sources: (*b)[0].before}
	for _, held := range *b {
		left.Rows.Add(held.rows)
	}
	return done, left
}
