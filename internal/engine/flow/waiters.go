package flow

import (
	"math"

	"streamer/operators"
)

// Empty is what Queues gives for a node in which no rows wait.
const Empty = math.MaxInt64

// Queues returns, for each node in which rows can wait, the commit in which the oldest of them came.
func (f *Flow) Queues() (since map[string]int64) {
	for _, n := range f.waiters {
		if since == nil {
			since = map[string]int64{}
		}
		commit, waiting := n.operator.(operators.Waiter).WaitingSince()
		if since[n.plan.Name] = commit; !waiting {
			since[n.plan.Name] = Empty
		}
	}
	return since
}

// Waiting reports whether an operator holds rows that it will pass on with no further input.
func (f *Flow) Waiting() bool { return f.waiting(false) }

// LoadWaiting is Waiting for the steps that only bounded sources feed.
func (f *Flow) LoadWaiting() bool { return f.waiting(true) }

func (f *Flow) waiting(ofLoad bool) bool {
	for _, n := range f.waiters {
		if _, waiting := n.operator.(operators.Waiter).WaitingSince(); waiting && (n.step.bounded || !ofLoad) {
			return true
		}
	}
	return false
}

// Release runs one batch on that has waited, if any may go.
func (f *Flow) Release() (rows int, err error) {
	for _, n := range f.waiters {
		if releaser, ok := n.operator.(operators.Releaser); ok {
			if rows, err = releaser.Release(n); rows > 0 || err != nil {
				f.closeVisits(false)
				return rows, n.step.blame(err)
			}
		}
	}
	return 0, nil
}

// readAt is how far a node's inputs had been read at a commit.
type readAt struct{ commit, read int64 }

// passOnRead returns how far the inputs had been read before the oldest row came that still waits in the node.
func (n *node) passOnRead(read int64) int64 {
	waiter, waits := n.operator.(operators.Waiter)
	if !waits {
		return read
	}
	since, waiting := waiter.WaitingSince()
	if !waiting {
		n.reads = n.reads[:0]
	}
	if last := len(n.reads) - 1; last < 0 || n.reads[last].read != read {
		n.reads = append(n.reads, readAt{n.step.flow.config.Runtime.Commit(), read})
	}
	for len(n.reads) > 1 && n.reads[1].commit < since {
		n.reads = n.reads[1:]
	}
	if waiting && n.reads[0].commit >= since {
		return 0
	}
	return n.reads[0].read
}

// HoldsRows reports whether an exchange message has rows in it.
func HoldsRows(message []byte) bool {
	return len(message) >= messageHeader && message[1] == rowsMessage
}
