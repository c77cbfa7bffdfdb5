package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"streamer/internal/kafka"
	"streamer/internal/retry"
)

const (
	// stopGrace is how long a stopping shard may wait for services. What it has committed stays in the outbox.
	stopGrace     = 15 * time.Second
	leaveTimeout  = 3 * time.Second
	progressEvery = time.Second
	choresEvery   = 5 * time.Second
	restorePause  = 100 * time.Millisecond
)

// supervisor runs the shards that the group gives to this process.
type supervisor struct {
	*run
	member *kafka.Member
	// ctx outlives the request to stop, so that shards can finish.
	ctx     context.Context
	running map[int]func() // how to stop each
	exits   chan int
}

func (r *run) supervise(request context.Context) error {
	ctx, cancel := context.WithCancel(retry.Watch(context.WithoutCancel(request), r.waits.watch))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	var failure firstError
	stopping, halt := context.WithCancel(request)
	defer halt()
	r.stop = func(err error) {
		if ctx.Err() == nil {
			failure.set(err)
		}
		halt()
	}
	host, _ := os.Hostname()
	s := &supervisor{run: r, ctx: ctx, running: map[int]func(){}, exits: make(chan int)}
	s.member = r.kafka.Join(ctx, kafka.GroupConfig{
		Name: r.group, Shards: r.Shards, Label: fmt.Sprintf("%s:%d", host, os.Getpid()),
		Topics: slices.Sorted(maps.Keys(r.partitions)), Session: r.options.Session,
	})
	helpers.Go(s.chores)
	helpers.Go(func() { r.stop(r.Store().Follow(ctx, r.heed)) })
	helpers.Go(func() { r.changes.announce(ctx) })
	// The board says nothing of use until this process knows which shards are its own.
	joined := sync.OnceFunc(func() {
		if r.ends != nil || r.stages > 0 || r.hasLoad() {
			helpers.Go(func() { r.stop(r.board.follow(ctx, r.Deployment)) })
		}
		if r.ends != nil {
			helpers.Go(func() { r.stop(r.awaitEnd(ctx)) })
		}
	})
	progress := time.NewTicker(progressEvery)
	defer progress.Stop()
	for halted := stopping.Done(); halted != nil || len(s.running) > 0; {
		select {
		case <-s.member.Changes():
			if err := s.member.Err(); err != nil {
				r.stop(err)
			} else if stopping.Err() == nil {
				s.reconcile()
				joined()
			}
		case shard := <-s.exits:
			delete(s.running, shard)
			if stopping.Err() == nil {
				r.local.Add(-1)
				r.board.claim(shard, false)
				s.member.Release(shard)
			}
		case <-halted:
			halted = nil
			r.ending.Store(failure.get() == nil)
			for _, stopShard := range s.running {
				stopShard()
			}
		case <-progress.C:
			if r.options.Progress != nil {
				r.options.Progress(r.report())
			}
		}
	}
	leaving, left := context.WithTimeout(ctx, leaveTimeout)
	defer left()
	s.mirror(leaving)
	s.member.Leave(leaving)
	return failure.get()
}

func (s *supervisor) reconcile() {
	assigned := s.member.Assigned()
	for shard, stop := range s.running {
		if !slices.Contains(assigned, shard) {
			stop()
		}
	}
	for _, shard := range assigned {
		if s.running[shard] == nil {
			s.running[shard] = s.launch(shard)
		}
	}
}

// launch starts a shard, and returns the function that stops it.
func (s *supervisor) launch(shard int) func() {
	ctx, abandon := context.WithCancel(s.ctx)
	stop := make(chan struct{})
	s.local.Add(1)
	s.board.claim(shard, true)
	go func() {
		defer abandon()
		if err := s.keep(ctx, stop, shard); err != nil && ctx.Err() == nil {
			s.stop(err)
		}
		s.exits <- shard
	}()
	return sync.OnceFunc(func() {
		close(stop)
		time.AfterFunc(stopGrace, abandon)
	})
}

// keep owns a shard again after each loss, for as long as the group gives it to this process.
func (s *supervisor) keep(ctx context.Context, stop <-chan struct{}, shard int) error {
	for {
		err := s.own(ctx, stop, shard)
		if !errors.Is(err, errLost) {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-time.After(restorePause):
		}
		s.options.Log.Warn("a shard goes back to its last commit", "shard", shard, "cause", err)
		ours := false
		err = kafka.Wait(ctx, func() (err error) {
			ours, err = s.member.Confirm(ctx, shard)
			return err
		})
		if err != nil || !ours {
			return err
		}
	}
}

// chores are what can wait: finding new partitions, and showing offsets to lag tools. Both are tried again in time.
func (s *supervisor) chores() {
	for sleep(s.ctx, choresEvery) == nil {
		s.mirror(s.ctx)
		for topic, count := range s.partitions {
			if now, err := s.kafka.Partitions(s.ctx, topic); err == nil && s.ends == nil {
				count.Store(max(count.Load(), int64(now)))
			}
		}
	}
}

func (s *supervisor) mirror(ctx context.Context) {
	offsets := map[string]map[int32]int64{}
	checkpoints, _ := s.board.view()
	for shard, c := range checkpoints {
		if c == nil || !s.board.isLocal(shard) {
			continue
		}
		for _, source := range c.Sources {
			if s.partitions[source.Topic] == nil {
				continue
			}
			if offsets[source.Topic] == nil {
				offsets[source.Topic] = map[int32]int64{}
			}
			for partition, progress := range source.Partitions {
				offsets[source.Topic][partition] = progress.Offset
			}
		}
	}
	if len(offsets) > 0 {
		_ = s.member.Mirror(ctx, offsets)
	}
}

type firstError struct {
	mu  sync.Mutex
	err error
}

func (f *firstError) set(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err = err
	}
}

func (f *firstError) get() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}
