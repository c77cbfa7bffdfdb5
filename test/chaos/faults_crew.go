package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A split takes one shard from a crew. It freezes a process at a request of a transaction that has several shards, and
// holds that request until a successor has committed for one of them. Meanwhile the proxies let nobody fence the others,
// so only the fencing of the crew's id stands between that transaction and the tables.
type split struct {
	// at is AddPartitionsToTxn for a transaction that is about to be sent, and EndTxn for one that is open.
	at kmsg.Key
	// caught is closed once there is a victim, and succeeded once the successor has committed. released lets the request go on.
	caught, succeeded, released chan struct{}
	// answer gets the broker's verdict on the request.
	answer chan error

	mu sync.Mutex // guards the rest
	// enlisted holds the shards in each crew's transaction.
	enlisted map[string][]int
	victim   *node
	lost     int
	spared   []int
	// over is true once no victim is wanted any more, and spoiled if a spared shard has been fenced after all.
	over, spoiled bool
}

// splitCrew reports whether all went as a split should, and the woken process was refused; or, in a control, was not.
func (f *feed) splitCrew(ctx context.Context, at kmsg.Key) (happened bool) {
	s := &split{
		at: at, enlisted: map[string][]int{}, answer: make(chan error, 1),
		caught: make(chan struct{}), succeeded: make(chan struct{}), released: make(chan struct{}),
	}
	f.split.Store(s)
	defer f.split.Store(nil)
	within(ctx, 2*pastSession, s.caught)
	s.mu.Lock()
	s.over = true
	s.mu.Unlock()
	if !isClosed(s.caught) {
		return false
	}
	defer s.victim.busy.Unlock()
	defer s.victim.trouble.begin()()
	process := s.victim.current()
	if process == nil {
		close(s.released)
		return false
	}
	process.signal(syscall.SIGSTOP)
	succeeded := within(ctx, 2*pastSession, s.succeeded)
	process.signal(syscall.SIGCONT)
	close(s.released)
	sleep(ctx, 3*time.Second) // in which the woken process has the other shards to itself

	s.mu.Lock()
	defer s.mu.Unlock()
	if !succeeded || s.spoiled || len(s.answer) == 0 {
		return false
	}
	answer := <-s.answer
	f.logf("%s lost shard %d and nobody fenced %v; its %s then got the error: %v", s.victim.name, s.lost, s.spared, at.Name(), answer)
	return errors.Is(answer, kerr.ProducerFenced) || errors.Is(answer, kerr.InvalidProducerEpoch) || answer == nil && f.without == crewFencing
}

func within(ctx context.Context, limit time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return isClosed(done)
}

// meddle is a node's meddler.
func (n *node) meddle(call transactionCall) (answered func(error), err error) {
	if shard, fences := call.fencesShard(); fences {
		n.feed.noteRestore(restore{n, shard})
	}
	if s := n.feed.split.Load(); s != nil {
		if s.spares(call) {
			return nil, errCut
		} else if s.catches(n, call) {
			<-s.released
			return func(err error) { s.answer <- err }, nil
		}
	}
	return func(err error) {
		if s := n.feed.split.Load(); s != nil && err == nil {
			s.noteSuccess(n, call)
		}
	}, nil
}

func (s *split) spares(call transactionCall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	shard, fences := call.fencesShard()
	return fences && slices.Contains(s.spared, shard)
}

func (s *split) catches(n *node, call transactionCall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over || !strings.HasPrefix(call.owner, crewMark) {
		return false
	}
	if call.key == kmsg.AddPartitionsToTxn {
		s.enlisted[call.owner] = call.shards
	}
	joint := s.enlisted[call.owner]
	if call.key != s.at || len(joint) < 2 || !n.busy.TryLock() {
		return false
	}
	s.victim, s.lost, s.over = n, joint[0], true
	for shard, owner := range n.feed.owners() {
		if shard != s.lost && (owner == n || slices.Contains(joint, shard)) {
			s.spared = append(s.spared, shard)
		}
	}
	close(s.caught)
	return true
}

func (s *split) noteSuccess(n *node, call transactionCall) {
	fenced := s.spares(call) // by a request that was on its way already
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spoiled = s.spoiled || fenced
	if s.victim != nil && n != s.victim && call.key == kmsg.EndTxn && call.owner == strconv.Itoa(s.lost) && !isClosed(s.succeeded) {
		close(s.succeeded)
	}
}
