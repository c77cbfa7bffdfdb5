package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"streamer/internal/batch"
	"streamer/internal/connect"
	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/ledger"
	"streamer/sinks"
	"streamer/topology"
)

// Redriven is what a redrive has done, or in a dry run would do.
type Redriven struct {
	// Rows went back into their steps, and FailedAgain of them are dead letters once more.
	Rows        int64 `json:"redriven"`
	FailedAgain int64 `json:"failed_again"`
	// Overtaken counts the letters that were only settled, as their records have been loaded since.
	Overtaken int64 `json:"overtaken,omitempty"`
	// Recomputed counts the late rows that have been taken in by computing their windows or joins again,
	// and StillLate says why others have not.
	Recomputed int64   `json:"recomputed,omitempty"`
	StillLate  []Unfit `json:"still_late,omitempty"`
	// Unfit are the letters that stay as they are.
	Unfit []Unfit `json:"unfit,omitempty"`
}

// Unfit is the letters of a step that cannot be redriven.
type Unfit struct {
	Step  string `json:"step"`
	Count int64  `json:"count"`
	// Reason is that of the first.
	Reason string `json:"reason"`
}

func (r *Redriven) note(decoder *engine.LetterDecoder, l *sinks.Letter) (fits bool) {
	err := decoder.Check(l)
	if err == nil {
		r.Rows++
		return true
	}
	r.addUnfit(Unfit{Step: l.Step, Count: 1, Reason: err.Error()})
	return false
}

func (r *Redriven) addUnfit(more Unfit) {
	if i := slices.IndexFunc(r.Unfit, func(u Unfit) bool { return u.Step == more.Step }); i >= 0 {
		r.Unfit[i].Count += more.Count
	} else {
		r.Unfit = append(r.Unfit, more)
	}
}

// Redrive puts the dead letters that meet a filter back at their steps, and returns once their results are delivered.
//
// It only asks for that, in the ledger. The shards take the rows in, in whichever process runs them: the live feed's,
// or else this one, which then reads no source. Rows that are still late are then computed in from the topics; see late.go.
func Redrive(ctx context.Context, t *topology.Topology, services *connect.Services,
	filter ledger.Filter, options Options) (done Redriven, err error) {
	s, err := open(ctx, t, services, options)
	if err != nil {
		return done, err
	}
	if job := s.live.Ledger.Job; job != nil && job.ForRedrive && !s.DryRun {
		s.Engine.Log.Info("finishing the replay that a redrive had begun for its late rows")
		if _, err := s.carryOut(ctx, job.Flags, func(context.Context) error { return nil }); err != nil {
			return done, err
		}
		return Redrive(ctx, t, services, filter, options)
	} else if job != nil {
		return done, s.unfinished(job)
	}
	plan, err := s.live.Plan(ctx, t, topology.Catalog{Services: services})
	if err == nil {
		done, err = s.redrive(ctx, plan, filter)
	}
	if err == nil && (done.FailedAgain > 0 || len(done.Unfit) > 0 || s.DryRun) {
		err = s.takeInLate(ctx, plan, filter, &done)
	}
	return done, err
}

func (s *session) redrive(ctx context.Context, plan *topology.Plan, filter ledger.Filter) (done Redriven, err error) {
	if earlier := s.live.Ledger.Redrive; earlier != nil && !s.DryRun {
		s.Engine.Log.Info("finishing a redrive that had begun")
		if done, err = s.seeThrough(ctx, plan, s.live.Ledger); err != nil || sameFilter(earlier.Filter, filter) && !s.live.Ledger.GivenUp {
			return done, err
		}
		if err := s.refresh(ctx); err != nil {
			return done, err
		}
	}
	done = Redriven{}
	before, err := s.view(ctx)
	if err != nil {
		return done, err
	}
	found, err := s.choose(ctx, plan, before, filter)
	if err != nil {
		return done, err
	}
	if done = found.Redriven; done.Rows+done.Overtaken == 0 || s.DryRun {
		return done, nil
	}
	if done.Rows == 0 {
		_, err = s.record(ctx, before, nil)
		s.tidy(ctx)
		return done, err
	}
	if err := s.checkLogic(ctx, plan); err != nil {
		return Redriven{}, err
	}
	asked, err := s.record(ctx, before, &found.request)
	if err != nil {
		return Redriven{}, err
	}
	s.chosen = found
	s.reach("asked")
	done, err = s.seeThrough(ctx, plan, asked)
	done.Overtaken = found.Overtaken
	return done, err
}

// record takes the next number, and puts what a view has settled in the ledger, with a redrive that may be nil.
func (s *session) record(ctx context.Context, view *ledger.Ledger, request *ledger.Selection) (*ledger.Ledger, error) {
	return s.live.Store().Update(ctx, func(l *ledger.Ledger) error {
		if l.Numbers != view.Numbers {
			return s.overtaken()
		}
		l.Numbers, l.Redrive, l.Settled, l.Dropped = view.Numbers+1, request, view.Settled, view.Dropped
		return nil
	})
}

func (s *session) newLetterDecoder(ctx context.Context, plan *topology.Plan) (*engine.LetterDecoder, error) {
	checkpoints, err := s.live.Checkpoints(ctx)
	return engine.NewLetterDecoder(plan, deployment.RelinkedBy(plan, checkpoints...)), err
}

func sameFilter(a, b ledger.Filter) bool {
	return a.Step == b.Step && a.Code == b.Code && a.From.Equal(b.From) && a.To.Equal(b.To)
}

// logicPatience covers a process that has just started, and one that has just been killed.
const logicPatience = 2 * time.Second

// checkLogic refuses to hand rows to processes that run another topology than the file's.
func (s *session) checkLogic(ctx context.Context, plan *topology.Plan) error {
	if s.live.Shards == 0 {
		return refuse("%s has no state to redrive rows into; first run: streamer run %s", s.t.Name, s.t.Args())
	}
	patient, cancel := context.WithTimeout(ctx, cmp.Or(s.Engine.Session, deployment.DefaultSession)+logicPatience)
	defer cancel()
	checkpoints, err := s.live.Await(patient, func(_ int, c *deployment.Checkpoint) bool { return s.t.HasDigest(c.Logic) })
	switch {
	case err == nil || errors.Is(err, deployment.ErrStopped):
		return s.admit(ctx, plan, checkpoints)
	case ctx.Err() == nil && patient.Err() != nil:
		return refuse("%s is running with another version of %s, or other params, and the rows would go through that; restart it or stop it first",
			s.t.Name, s.t.Args())
	}
	return err
}

// seeThrough waits for the redrive in a ledger, settles its letters, and counts them.
func (s *session) seeThrough(ctx context.Context, plan *topology.Plan, asked *ledger.Ledger) (done Redriven, err error) {
	request := asked.Redrive
	if s.redriven = request.Number; !asked.GivenUp {
		err = s.serve(ctx, func(shard int, c *deployment.Checkpoint) bool { return len(request.Left(shard, c.Redriven)) == 0 })
	}
	if ctx.Err() != nil {
		return done, errors.New("interrupted; the feed goes on with the redrive when it runs, and so does this command")
	}
	// A row that stops the run must not wait for the feed, and stop that too.
	failed := errors.As(err, new(runError))
	if err != nil && !failed {
		return done, err
	}
	if failed || asked.GivenUp {
		return done, errors.Join(err, s.settle(ctx, request, true))
	}
	s.reach("redriven")
	if done, err = s.countRedriven(ctx, plan, asked); err == nil {
		err = s.settle(ctx, request, false)
	}
	return done, err
}

type runError struct{ error }

func (e runError) Unwrap() error { return e.error }

const servePause = 50 * time.Millisecond

// serve returns once the shards meet a condition and have delivered the results. It runs them if no other process does.
func (s *session) serve(ctx context.Context, met func(int, *deployment.Checkpoint) bool) error {
	err := s.live.Drain(ctx, met)
	if !errors.Is(err, deployment.ErrStopped) {
		return err
	}
	options := s.Engine
	options.RedriveOnly = true
	if err = s.runUntil(ctx, s.t, options, met); errors.As(err, new(runError)) {
		return fmt.Errorf("%w; the rows that were not redriven stay dead letters", err)
	}
	return err
}

// runUntil runs the live shards in this process, until they meet a condition and have delivered the results.
func (s *session) runUntil(ctx context.Context, t *topology.Topology, options engine.Options, met func(int, *deployment.Checkpoint) bool) error {
	serving, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		_, err := engine.Run(serving, t, s.services, options)
		stop()
		ended <- err
	}()
	err := deployment.ErrStopped
	for errors.Is(err, deployment.ErrStopped) && serving.Err() == nil {
		time.Sleep(servePause)
		err = s.live.Drain(serving, met)
	}
	stop()
	if failure := <-ended; failure != nil && err != nil {
		return runError{failure}
	}
	return err
}

// settle ends a redrive that the shards have finished. With giveUp, it stops them and ends it where they have come to.
func (s *session) settle(ctx context.Context, request *ledger.Selection, giveUp bool) error {
	update := func(change func(*ledger.Ledger)) error {
		_, err := s.live.Store().Update(ctx, func(l *ledger.Ledger) error {
			if l.Redrive != nil && l.Redrive.Number == request.Number {
				change(l)
			}
			return nil
		})
		return err
	}
	places := request.Ends()
	if giveUp {
		if err := update(func(l *ledger.Ledger) { l.GivenUp = true }); err != nil {
			return err
		}
		checkpoints, err := s.live.Fence(ctx)
		if err != nil {
			return err
		}
		places = deployment.Places(checkpoints)
	}
	err := update(func(l *ledger.Ledger) { l.EndRedrive(places) })
	if err == nil {
		s.tidy(ctx)
	}
	return err
}

// countRedriven knows a row that has failed again by its version, at whichever step and on whichever shard that was.
func (s *session) countRedriven(ctx context.Context, plan *topology.Plan, asked *ledger.Ledger) (done Redriven, err error) {
	type origin struct {
		source  string
		version batch.Int128
	}
	type history struct{ redriven, later int64 }
	if holds, err := s.choiceHolds(ctx, asked); err != nil {
		return done, err
	} else if holds {
		return s.chosen.Redriven, nil
	}
	decoder, err := s.newLetterDecoder(ctx, plan)
	if err != nil {
		return done, err
	}
	request, rows := asked.Redrive, map[origin]history{}
	err = s.scanPending(ctx, asked, false, func(l *sinks.Letter) error {
		key := origin{l.Source, l.Meta.Version}
		row := rows[key]
		if request.Covers(s.t.DeadLetters, l) && done.note(decoder, l) {
			row.redriven++
		} else if l.Redrive == request.Number {
			row.later++
		}
		if row != (history{}) {
			rows[key] = row
		}
		return nil
	})
	for _, row := range rows {
		done.FailedAgain += min(row.redriven, row.later)
	}
	return done, err
}
