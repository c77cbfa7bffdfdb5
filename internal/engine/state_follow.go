package engine

import (
	"context"
	"sync"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/kafka"
	"streamer/internal/retry"
	"streamer/state"
)

const (
	// followEvery is how far a process with no work is behind the state, and followPause how long it rests after a failure.
	followEvery, followPause = 500 * time.Millisecond, 30 * time.Second
	sweepEvery               = time.Hour
)

// followers keeps a replica of each shard up to date while a process has no work. It only reads Kafka, and all that it
// builds is proved again by whoever takes it, so its failures cost time alone.
type followers struct {
	mu      sync.Mutex
	byShard map[int]*follower
}

type follower struct {
	replica *replica
	// enough ends it once it has caught up, and cancel at once.
	enough chan struct{}
	cancel func()
	done   chan struct{}
	// following is set once it has caught up.
	following bool
}

// start follows the shards that are not followed yet, unless busy says otherwise.
func (fs *followers) start(ctx context.Context, room stateRoom, client *kafka.Client, d *deployment.Deployment, busy func() bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byShard == nil {
		fs.byShard = map[int]*follower{}
	}
	// A process is busy before its shard calls take, so no shard is followed behind its owner's back.
	for shard := 0; shard < d.Shards && !busy(); shard++ {
		if fs.byShard[shard] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		f := &follower{
			replica: &replica{room: room, topics: shardTopics{client, d, shard}}, enough: make(chan struct{}), cancel: cancel, done: make(chan struct{}),
		}
		fs.byShard[shard] = f
		go f.run(ctx, busy)
	}
}

// take returns a shard's replica, or nil. It lets the follower finish what the owner would else have to read.
func (fs *followers) take(ctx context.Context, shard int) *replica {
	fs.mu.Lock()
	f := fs.byShard[shard]
	delete(fs.byShard, shard)
	fs.mu.Unlock()
	if f == nil {
		return nil
	}
	defer f.cancel()
	defer context.AfterFunc(ctx, f.cancel)()
	close(f.enough)
	<-f.done
	return f.replica
}

// stop ends all followers, and leaves on disk what is worth it.
func (fs *followers) stop() {
	fs.mu.Lock()
	all := fs.byShard
	fs.byShard = nil
	fs.mu.Unlock()
	var saving sync.WaitGroup
	for _, f := range all {
		f.cancel()
		saving.Go(func() {
			if <-f.done; f.replica.store != nil && f.replica.store.WorthSaving() {
				f.replica.store.Save(f.replica.place)
			}
			f.replica.close()
		})
	}
	saving.Wait()
}

// run rests while the process is busy, and keeps its replica for a shard that may still come.
func (f *follower) run(ctx context.Context, busy func() bool) {
	defer close(f.done)
	for p := f.replica; ; {
		pause := followEvery
		if err := f.catchUp(ctx); err != nil && ctx.Err() == nil {
			pause = followPause
			p.room.log.Warn("a shard's state is not followed for now, so a takeover would take longer", "shard", p.topics.number, "cause", err)
		}
		for resting := true; resting; resting = busy() {
			select {
			case <-time.After(pause):
			case <-f.enough:
				return
			case <-ctx.Done():
				return
			}
		}
	}
}

func (f *follower) catchUp(ctx context.Context) (err error) {
	p := f.replica
	c, err := p.topics.deployment.ReadCheckpoint(ctx, p.topics.number, false)
	if err != nil || c == nil || c.State.Sum == 0 {
		return err
	}
	defer func() {
		// One that was only interrupted in its tail is still the state at its place.
		if err != nil && (p.fresh || !p.store.Sound() || p.room.check(p.store) != nil) {
			p.close()
		}
	}()
	defer recoverState(&err)
	if _, err = p.reach(ctx, c, false); err != nil {
		return err
	}
	if p.store.Cool(); p.store.SnapshotDue() {
		p.store.Save(p.place)
	}
	if !f.following {
		f.following = true
		p.room.log.Info("state is followed, so a takeover reads only the last commits", "shard", p.topics.number)
	}
	return nil
}

// followState runs beside the shards until ctx ends. It follows their state while the process has none of them,
// and keeps copies from piling up on disk.
func (r *run) followState(ctx context.Context) {
	defer r.followers.stop()
	room, busy := r.stateRoom(), func() bool { return r.localShards.Load() > 0 || r.stopper.stopping.Err() != nil }
	follows := r.stateful && r.ends == nil && !r.duties.isJob
	// A job runs beside the live feed, whose copies it leaves alone. However old this run's own are, it may be about to open them.
	sweep := func(starting bool) {
		room.folder.Sweep(func(name string, idle time.Duration) bool {
			own := isCopyOf(r.deployment, name)
			return own && starting || (own || r.duties.isJob) && idle < state.KeptIdle
		})
	}
	sweep(true)
	for idleAt, sweptAt := time.Now(), time.Now(); retry.Sleep(ctx, followEvery) == nil; {
		if follows && !busy() {
			idleAt = time.Now()
			r.followers.start(ctx, room, r.kafka, r.deployment, busy)
		} else if time.Since(idleAt) > r.options.Session { // more shards may come with the next rebalance
			r.followers.stop()
		}
		if time.Since(sweptAt) > sweepEvery {
			sweptAt = time.Now()
			sweep(false)
		}
	}
}
