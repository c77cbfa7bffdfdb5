package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	recoveryMB = 10_000
	// recoveryLead is how long before an event revisions begin to come. They go on until the feed has caught up.
	recoveryLead = 8 * time.Second
	// usualLag is what a feed that has caught up may be behind: a commit, and its delivery.
	usualLag = 2 * time.Second
	// longestRecovery is when the producer gives up.
	longestRecovery = 3 * time.Minute
	// fillRound is how many documents are in the source topic at a time, to spare the disk.
	fillRound    = 500_000
	recoveryPoll = 100 * time.Millisecond
)

// oneShard leaves a second process nothing to do but stand by.
var oneShard = layout{partitions: 1, segmentBytes: 64 << 20}

// A drill is one feed with much state, which is stopped and killed while revisions keep coming.
type drill struct {
	stack    *stack
	binary   string
	db       clickHouse
	job      workload
	input    topic
	dir      string
	rate     int
	produced atomic.Int64
	started  []*member
}

// A member is one process of the feed.
type member struct {
	*call
	folder, log   string
	ended         chan struct{}
	producedAtEnd int64
}

func runRecovery(ctx context.Context, s *stack, opts options, b *book) error {
	return s.inNewDatabase(ctx, func(db clickHouse) (err error) {
		d := &drill{stack: s, binary: opts.binary, db: db, job: largeState, dir: s.path("recovery"), rate: opts.rate}
		d.job.stateMB = cmp.Or(opts.stateMB, recoveryMB)
		d.input = revisions
		d.input.name = "recovery-" + db.Database + ".revisions"
		defer func() { err = errors.Join(err, d.close()) }()
		if err := errors.Join(os.MkdirAll(d.dir, 0o755), s.recreate(ctx, d.input, oneShard)); err != nil {
			return err
		}
		if _, err := s.register(ctx, d.input); err != nil {
			return err
		}
		found, err := d.run(ctx)
		if err != nil {
			return err
		}
		return b.record(func(r *results) {
			for _, c := range found {
				r.addRecovery(c)
			}
		})
	})
}

func (d *drill) run(ctx context.Context) (found []recovery, err error) {
	owner, err := d.start(ctx, "first")
	if err == nil {
		err = d.fill(ctx, owner)
	}
	if err != nil {
		return nil, err
	}
	restart := func(signal syscall.Signal) func() (*member, time.Time, error) {
		return func() (*member, time.Time, error) {
			since := time.Now()
			owner.end(signal)
			if err := d.evict(owner); err != nil {
				return nil, since, err
			}
			if signal == syscall.SIGTERM {
				since = time.Now()
			}
			next, err := d.start(ctx, "first")
			return next, since, err
		}
	}
	measure := func(name string, event func() (*member, time.Time, error)) (err error) {
		c := recovery{Event: name, StateMB: d.job.stateMB, Rate: d.rate}
		if owner, err = d.measure(ctx, &c, event); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		log.Printf("%s: writing after %.1f s, caught up after %.1f s, %.0f MB", name, c.Writing, c.CaughtUp, c.PeakMB)
		found = append(found, c)
		return d.drain(ctx, owner)
	}
	if err := measure("A restart after a clean stop", restart(syscall.SIGTERM)); err != nil {
		return nil, err
	}
	if err := measure("kill -9, and a restart", restart(syscall.SIGKILL)); err != nil {
		return nil, err
	}
	standby, err := d.startStandby(ctx)
	if err != nil {
		return nil, err
	}
	if err := measure("kill -9, with a standby", func() (*member, time.Time, error) {
		since := time.Now()
		owner.end(syscall.SIGKILL)
		return standby, since, d.evict(standby)
	}); err != nil {
		return nil, err
	}
	owner.end(syscall.SIGTERM)
	all := someRevisions(d.job.documents(), 0, int(d.produced.Load()))
	return found, d.db.agree(ctx, "SELECT "+replacementColumns+" FROM replacements", replacementsAnswer(all))
}

// start runs a process whose state folder has the given name.
func (d *drill) start(ctx context.Context, folder string) (*member, error) {
	m := &member{
		call:   d.stack.call(ctx, d.binary, d.db, "run", "test/bench/topologies/"+d.job.name+".yaml"),
		folder: filepath.Join(d.dir, folder), log: d.stack.path(fmt.Sprint("recovery-", len(d.started), ".log")), ended: make(chan struct{}),
	}
	output, err := os.Create(m.log)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	m.Env = append(append(m.Env, d.job.stateEnv(d.input)...), "STREAMER_STATE_DIR="+m.folder)
	m.Stdout, m.Stderr = output, output
	if err := m.start(); err != nil {
		return nil, err
	}
	d.started = append(d.started, m)
	go func() {
		_ = m.Wait() // A process that fails is found by the rows that it does not write.
		m.producedAtEnd = d.produced.Load()
		close(m.ended)
	}()
	return m, nil
}

func (m *member) end(signal syscall.Signal) {
	_ = m.Process.Signal(signal) // It can only say that the process has ended.
	<-m.ended
}

// await polls until done says so, and fails if the process ends first.
func (m *member) await(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-time.After(recoveryPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-m.ended:
			said, _ := os.ReadFile(m.log)
			return fmt.Errorf("streamer has ended:\n%s", said)
		}
	}
}

func (d *drill) startStandby(ctx context.Context) (*member, error) {
	m, err := d.start(ctx, "second")
	if err != nil {
		return nil, err
	}
	defer func() {
		log.Printf("The standby has read the state from Kafka for %.0f s", time.Since(m.call.started).Seconds())
	}()
	if err := m.await(ctx, func() (bool, error) {
		said, err := os.ReadFile(m.log)
		return bytes.Contains(said, []byte("state is followed")), err
	}); err != nil {
		return nil, err
	}
	// Once before the event too, so that little is left to write then.
	return m, d.evict(m)
}

func (d *drill) close() error {
	for _, m := range d.started {
		m.end(syscall.SIGKILL)
	}
	return os.RemoveAll(d.dir)
}

// evict drops a process's copy of the state, and the state log, from the page cache.
func (d *drill) evict(m *member) error {
	return errors.Join(evict(filepath.Join(m.folder, "*/*/*/*")), evict(d.stack.filesOf("*-"+d.db.Database+".state*")))
}

// produce sends the next revisions.
func (d *drill) produce(ctx context.Context, count int, l layout) error {
	t := d.input
	t.view = someRevisions(d.job.documents(), int(d.produced.Load()), count)
	return d.stack.fill(ctx, t, l)
}

func (d *drill) fill(ctx context.Context, owner *member) error {
	began := time.Now()
	for left := d.job.documents(); left > 0; left -= fillRound {
		if err := d.produce(ctx, min(left, fillRound), oneShard); err != nil {
			return err
		}
		d.produced.Add(int64(min(left, fillRound)))
		if err := d.drain(ctx, owner); err != nil {
			return err
		}
	}
	peak, err := peakMemory(owner.Process.Pid)
	log.Printf("Filled the state in %.0f s, with a peak of %.0f MB", time.Since(began).Seconds(), megabytes(peak))
	return errors.Join(err, d.evict(owner))
}

// drain waits until the table has all that was produced, and then trims the source.
func (d *drill) drain(ctx context.Context, owner *member) error {
	if err := owner.await(ctx, func() (bool, error) {
		rows, err := d.written(ctx)
		return rows >= d.produced.Load(), err
	}); err != nil {
		return err
	}
	var read kadm.Offsets
	read.AddOffset(d.input.name, 0, d.produced.Load(), -1)
	trimmed, err := d.stack.admin.DeleteRecords(ctx, read)
	return errors.Join(err, trimmed.Error())
}

func (d *drill) written(ctx context.Context) (int64, error) {
	count, err := d.db.query(ctx, "SELECT count() FROM replacements")
	if err != nil && strings.Contains(err.Error(), "UNKNOWN_TABLE") {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.ParseInt(count, 10, 64)
}

var errCaughtUp = errors.New("the feed has caught up")

// measure lets revisions come at a steady rate, and times the feed's way back from an event. That ends the owner,
// and returns the next one and the moment from which the time counts.
func (d *drill) measure(ctx context.Context, c *recovery, event func() (*member, time.Time, error)) (next *member, err error) {
	var caughtUp atomic.Bool
	began, first := time.Now(), d.produced.Load()
	dueOf := func(revision int64) time.Time {
		return began.Add(time.Duration(revision-first) * time.Second / time.Duration(d.rate))
	}
	steady := oneShard
	steady.producer = []kgo.Opt{kgo.ProducerLinger(freshLinger)}
	steady.afterEach = func(ctx context.Context, producer *kgo.Client, _ int) error {
		if time.Sleep(time.Until(dueOf(d.produced.Add(1)))); caughtUp.Load() {
			return cmp.Or(producer.Flush(ctx), context.Cause(ctx), errCaughtUp)
		}
		return context.Cause(ctx)
	}
	jobs, running := errgroup.WithContext(ctx)
	jobs.Go(func() error {
		if err := d.produce(running, int(longestRecovery.Seconds())*d.rate, steady); !errors.Is(err, errCaughtUp) {
			return cmp.Or(err, fmt.Errorf("the feed has not caught up in %s", longestRecovery))
		}
		return nil
	})
	jobs.Go(func() (err error) {
		time.Sleep(recoveryLead)
		var since time.Time
		if next, since, err = event(); err != nil {
			return err
		}
		// The last owner may have committed more than the table has, but nothing that was produced after its end.
		old := d.started[len(d.started)-2].producedAtEnd
		defer caughtUp.Store(true)
		return next.await(running, func() (bool, error) {
			rows, err := d.written(running)
			if rows > old && c.Writing == 0 {
				c.Writing = seconds(time.Since(since))
			}
			c.CaughtUp = seconds(time.Since(since))
			return rows > old && time.Since(dueOf(rows)) < usualLag, err
		})
	})
	if err := jobs.Wait(); err != nil {
		return nil, err
	}
	peak, err := peakMemory(next.Process.Pid)
	c.PeakMB = megabytes(peak)
	return next, err
}
