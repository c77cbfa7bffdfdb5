package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"
)

// A fault is one thing that goes wrong and is then mended.
type fault struct {
	kind, detail string
	// victim is what it occupies. Faults overlap, unless they have the same victim.
	victim string
	// do reports whether the fault took place: a trap may catch nothing.
	do func(context.Context) (bool, error)
}

// tally counts the faults that took place, by kind.
type tally struct {
	mu     sync.Mutex
	byKind map[string]int
}

func (t *tally) add(kind string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKind == nil {
		t.byKind = map[string]int{}
	}
	t.byKind[kind]++
}

func (t *tally) print() {
	total := 0
	for _, kind := range slices.Sorted(maps.Keys(t.byKind)) {
		total += t.byKind[kind]
		log.Printf("%5d  %s", t.byKind[kind], kind)
	}
	log.Printf("%5d  faults in all", total)
}

// A schedule starts faults at seeded times. The seed fixes which come in what order, but not how they meet the feed.
type schedule struct {
	name string
	*rand.Rand
	pace  time.Duration
	tally *tally
	// skipBusy drops a fault whose victim is not mended yet. Otherwise the fault waits its turn.
	skipBusy bool
}

// play deals from a deck, which it shuffles each time round, for as long as more says so. It returns when all is mended.
func (s schedule) play(ctx context.Context, deck []func(*rand.Rand) fault, more func(dealt int) bool) error {
	deck = slices.DeleteFunc(deck, func(deal func(*rand.Rand) fault) bool {
		return !strings.Contains(deal(rand.New(rand.NewPCG(0, 0))).kind, *only)
	})
	if len(deck) == 0 {
		return nil
	}
	var running sync.WaitGroup
	var mu sync.Mutex // guards errs
	var errs []error
	mended := map[string]chan struct{}{}
	for dealt := 0; ctx.Err() == nil && more(dealt); dealt++ {
		if dealt%len(deck) == 0 {
			s.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		next := deck[dealt%len(deck)](s.Rand)
		before, done := mended[next.victim], make(chan struct{})
		pause := between(s.Rand, 0, 2*s.pace)
		if s.skipBusy && before != nil && !isClosed(before) {
			sleep(ctx, pause)
			continue
		}
		mended[next.victim] = done
		running.Go(func() {
			defer close(done)
			if before != nil {
				<-before
			}
			log.Printf("%s: %s%s", s.name, next.kind, next.detail)
			happened, err := next.do(ctx)
			if happened {
				s.tally.add(next.kind)
			}
			mu.Lock()
			defer mu.Unlock()
			errs = append(errs, err)
		})
		sleep(ctx, pause)
	}
	running.Wait()
	return errors.Join(errs...)
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(r.Int64N(int64(most-least)))).Round(time.Millisecond)
}

func runFaults(ctx context.Context, c *cluster) (err error) {
	var total tally
	defer total.print()
	var feeds []*feed
	for i := range uint64(*seeds) {
		feeds = append(feeds, c.newFeed(fmt.Sprint("seed", *seed+i), *seed+i))
		feeds[i].spills = feeds[i].seed%2 == 1
	}
	for group := range slices.Chunk(feeds, *together) {
		if ctx.Err() == nil {
			err = errors.Join(err, c.torment(ctx, group, &total))
		}
	}
	if len(total.byKind) == 0 && *count > 0 {
		err = errors.Join(err, errors.New("no fault took effect"))
	}
	return errors.Join(err, ctx.Err())
}

// torment gives each feed its own schedule, and the services another for as long as those last.
func (c *cluster) torment(ctx context.Context, feeds []*feed, total *tally) error {
	var started, dealing, calm sync.WaitGroup
	started.Add(len(feeds))
	dealing.Add(len(feeds))
	dealt := make(chan struct{})
	go func() {
		dealing.Wait()
		close(dealt)
	}()
	var servicesErr error
	calm.Go(func() {
		started.Wait()
		s := schedule{"services", rand.New(rand.NewPCG(feeds[0].seed, 1)), 4 * *pace, total, true}
		servicesErr = s.play(ctx, c.faults(), func(int) bool { return !isClosed(dealt) })
	})
	err := sideBySide(feeds, func(f *feed) error {
		hasStarted, hasDealt := sync.OnceFunc(started.Done), sync.OnceFunc(dealing.Done)
		defer hasStarted()
		defer hasDealt()
		return labelled(f.name, f.run(ctx, func(ctx context.Context) error {
			hasStarted()
			s := schedule{f.name, rand.New(rand.NewPCG(f.seed, 2)), *pace, total, false}
			err := s.play(ctx, f.faults(), func(dealt int) bool {
				if dealt == *count {
					hasDealt()
				}
				return dealt < *count
			})
			hasDealt()
			calm.Wait()
			return errors.Join(err, f.awaitTrims(ctx))
		}))
	})
	calm.Wait()
	return errors.Join(err, servicesErr)
}

// awaitTrims makes sure that the run has covered trimming. The state log is trimmed only after a compaction.
func (f *feed) awaitTrims(ctx context.Context) error {
	return eventually(ctx, 2*time.Second, func() error {
		for _, suffix := range internalTopics {
			starts, err := offsets(ctx, f.cluster.admin.ListStartOffsets, f.topic(suffix))
			trimmed := false
			for _, start := range starts {
				trimmed = trimmed || start.Offset > 0
			}
			if !trimmed {
				return errors.Join(err, fmt.Errorf("%s was never trimmed", f.topic(suffix)))
			}
		}
		return nil
	})
}

var internalTopics = []string{"checkpoints", "outbox", "state", "exchange"}
