package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/kafka"
)

// A crew is the shards of one process that commit together. Any of them may call a round, in which they all meet, settle,
// and cut their parts of one transaction. Rows may then pass between them in memory, as sender and receiver
// stand or fall together. Shards come and go between rounds; one that goes in any other way disbands the crew.

// errDisbanded ends a shard whose rows since its last commit cannot be committed any more. That commit still holds.
var errDisbanded = fmt.Errorf("%w: another that commits with it has stopped", errLost)

// crews is where a run's shards find their crew.
type crews struct {
	mu      sync.Mutex
	current *crew
}

func (all *crews) open(ctx context.Context, d *deployment.Deployment) (*crew, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.current == nil || all.current.isDisbanded() {
		id, transactor, err := d.NewCrew(ctx)
		if err != nil {
			return nil, err
		}
		all.current = newCrew(id, transactor, d.Shards)
	}
	return all.current, nil
}

type crew struct {
	// id is empty if the transactor is that of the only member.
	id         string
	transactor *kafka.Transactor
	disbanded  chan struct{}
	disband    func()

	mu      sync.Mutex // guards the rest, and the members' status and pipes
	members []*mate
	shards  int
	// called is true from the call of a round to its end. underWay is closed then, and is nil until all have come.
	called   bool
	underWay chan struct{}
	meeting  *meeting
	// unfinished holds the transactions that have not ended, oldest first.
	unfinished []*transaction
}

func newCrew(id string, transactor *kafka.Transactor, shards int) *crew {
	c := &crew{id: id, transactor: transactor, shards: shards, disbanded: make(chan struct{}), meeting: newMeeting()}
	c.disband = sync.OnceFunc(func() { close(c.disbanded) })
	return c
}

func (c *crew) isDisbanded() bool {
	select {
	case <-c.disbanded:
		return true
	default:
		return false
	}
}

// mate is a shard as a member of a crew.
type mate struct {
	crew   *crew
	number int
	// summons wakes it for the crew's sake.
	summons chan struct{}

	status status
	pledge pledge
	left   bool
	pipes
}

// status is what a member tells the others between rounds.
type status struct {
	// busy is true if it has work at hand, and congested if its committed rows pile up before a store.
	busy, congested bool
	// behind is the least watermark at which it has a backlog.
	behind int64
}

// pledge is what a member brings to the end of a round.
type pledge struct {
	commit int64 // 0 if it has nothing to commit
	// optional is true if the commit is not worth a transaction, but may as well be in one that others need.
	optional bool
	leaving  bool
	due      time.Time
}

// join adds a shard, which must call a round before it takes rows.
func (c *crew) join(ctx context.Context, number int) (*mate, error) {
	c.mu.Lock()
	for c.underWay != nil {
		ended := c.underWay
		c.mu.Unlock()
		if err := c.await(ctx, ended); err != nil {
			return nil, err
		}
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	m := &mate{crew: c, number: number, summons: make(chan struct{}, 1), status: status{behind: batch.EndOfTime}}
	c.members = append(c.members, m)
	return m, nil
}

// quit ends a member whose goroutines have gone, and with it what they still owed the crew.
func (m *mate) quit() {
	c := m.crew
	c.mu.Lock()
	defer c.mu.Unlock()
	if !m.left {
		c.disband()
	}
	for _, t := range slices.Clone(c.unfinished) {
		if slices.Contains(t.missing, m) {
			c.end(t, fmt.Errorf("%w: shard %d has not made its part of their commit", errLost, m.number))
		}
	}
}

func (c *crew) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-c.disbanded:
		return errDisbanded
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *crew) summonAll() {
	for _, m := range c.members {
		signal(m.summons)
	}
}

// outlook is what a member knows of the crew at some moment. Its status is that of the others, taken together.
type outlook struct {
	status
	// called is true if a round waits for the member, and committing while a transaction has not ended.
	called, committing bool
	// whole is true if every shard is a member.
	whole bool
	// handed counts the member's parcels that wait to be taken.
	handed int
}

// look publishes a member's status.
func (m *mate) look(own status) outlook {
	c := m.crew
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.status.congested && !own.congested {
		c.summonAll()
	}
	m.status = own
	view := outlook{
		status: status{behind: batch.EndOfTime}, handed: m.handed,
		called: c.called || c.isDisbanded(), committing: len(c.unfinished) > 0, whole: len(c.members) == c.shards,
	}
	for _, other := range c.members {
		if view.busy = view.busy || other.hasParcels(); other != m {
			view.busy, view.congested = view.busy || other.status.busy, view.congested || other.status.congested
			view.behind = min(view.behind, other.status.behind)
		}
	}
	return view
}

func (m *mate) isWith(shard int) bool {
	m.crew.mu.Lock()
	defer m.crew.mu.Unlock()
	return m.crew.member(shard) != nil
}

func (c *crew) member(shard int) *mate {
	if i := slices.IndexFunc(c.members, func(m *mate) bool { return m.number == shard }); i >= 0 {
		return c.members[i]
	}
	return nil
}
