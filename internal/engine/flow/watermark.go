package flow

import (
	"cmp"
	"slices"

	"streamer/internal/batch"
	"streamer/operators"
	"streamer/topology"
)

// Mark is the watermark of a partition, a link or a node.
type Mark struct {
	Time int64 `json:"time"`
	// Idle is true when nothing is known to be on its way, so that others need not wait for Time.
	Idle bool `json:"idle,omitempty"`
	// Read is a time, in µs, before which no record is still to come. It is 0 if that is unknown, or no step forgets.
	Read int64 `json:"read,omitempty"`
}

var unknownMark = Mark{Time: batch.NoTime}

// Least combines the marks of several inputs: the least of those that are busy.
// When all are idle it is the greatest, so that it does not matter which fell quiet last.
// Inputs that have ended count only when all have.
func Least(marks []Mark) Mark {
	busy, idle, anyIdle := batch.EndOfTime, batch.NoTime, false
	for _, m := range marks {
		switch {
		case m.Time == batch.EndOfTime:
		case m.Idle:
			idle, anyIdle = max(idle, m.Time), true
		default:
			busy = min(busy, m.Time)
		}
	}
	if busy == batch.EndOfTime && (anyIdle || len(marks) == 0) {
		return Mark{Time: idle, Idle: true}
	}
	return Mark{Time: busy}
}

// Settle gets ready for a commit: operators give up what they hold back and learn the watermark,
// upstream first, and rows for other shards are sent, each link's watermark behind them.
func (f *Flow) Settle(sourceMark func(*topology.Source) Mark) error {
	if err := f.checkRoom(); err != nil {
		return err
	}
	defer f.closeVisits(true)
	for _, n := range f.nodes {
		if n.source != nil {
			n.mark = sourceMark(n.source)
			continue
		}
		marks, err := n.agreeOnMark()
		if err != nil {
			return err
		}
		n.seen = max(n.seen, n.mark.Time)
		n.mark.Time = n.seen
		if err := n.settle(); err != nil {
			return n.step.blame(err)
		}
		if err := n.forget(marks); err != nil {
			return n.step.blame(err)
		}
	}
	return nil
}

// agreeOnMark sets the node's mark, and returns those of its inputs. It first takes in all that the shards which it meets
// have for the node, so that among them a row passes any number of exchanges in one commit, and each node settles once.
func (n *node) agreeOnMark() (inputs []Mark, err error) {
	meet := n.step.flow.config.Meet
	meets := meet != nil && slices.ContainsFunc(n.inputs, func(e *edge) bool { return e.exchange != nil })
	for more := true; more && err == nil; {
		inputs = n.inputMarks()
		if n.mark, more = n.shareMarks(Least(inputs)), meets; meets {
			more, err = meet()
		}
	}
	return inputs, err
}

func (n *node) inputMarks() (marks []Mark) {
	if n.plan == n.step.plan.Errors.From {
		for _, other := range n.step.nodes {
			if other != n {
				marks = append(marks, other.mark)
			}
		}
	}
	for _, e := range n.inputs {
		if e.exchange == nil {
			marks = append(marks, e.from.mark)
		} else {
			e.exchange.marks[e.exchange.flow.config.Shard] = e.from.mark
			marks = append(marks, e.exchange.marks...)
		}
	}
	return marks
}

// shareMarks settles the node's exchanges, and returns how much of a watermark every shard has agreed to.
// Word that another shard is idle may be old, and that shard may have a backlog by now. So no shard is passed over:
// one that is still idle raises its own time to that of the busy ones.
func (n *node) shareMarks(wanted Mark) Mark {
	agreed := wanted
	for _, e := range n.inputs {
		if e.exchange == nil {
			continue
		}
		own := e.from.mark
		if own.Idle {
			own.Time = max(own.Time, wanted.Time)
		}
		for _, mark := range e.exchange.settle(own) {
			agreed.Time = min(agreed.Time, mark.Time)
		}
	}
	return agreed
}

func (n *node) settle() (err error) {
	if n.dormant {
		return nil
	}
	if flusher, ok := n.operator.(operators.Flusher); ok {
		if err := flusher.Flush(n); err != nil {
			return err
		}
	}
	if timed, ok := n.operator.(operators.Timed); ok {
		// Quiet inputs do not make it quiet: it may emit what it holds once another shard's watermark reaches it.
		n.mark.Idle = false
		n.mark.Time, err = timed.Advance(n.seen, n)
	}
	return err
}

// forget tells the operator how far its inputs have been read, and passes that on.
func (n *node) forget(inputs []Mark) error {
	if len(inputs) == 0 {
		return nil
	}
	read := slices.MinFunc(inputs, func(a, b Mark) int { return cmp.Compare(a.Read, b.Read) }).Read
	n.mark.Read = n.passOnRead(read)
	if forgetter, ok := n.operator.(operators.Forgetter); ok && read != 0 && !n.dormant {
		return forgetter.Forget(read, n)
	}
	return nil
}

// OldestTaken returns the least event time that any step may still take from a source.
func (f *Flow) OldestTaken(source *topology.Source) int64 {
	return source.OldestTaken(func(n *operators.Node) int64 { return f.byPlan[n].seen })
}
