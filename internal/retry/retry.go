// Package retry waits for failing services.
package retry

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 3 * time.Second
)

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that trying again cannot mend, such as a wrong password.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// IsPermanent reports whether err was marked by Permanent.
func IsPermanent(err error) bool { return errors.As(err, new(permanent)) }

// Watcher hears why a call is waiting, and nil once it no longer is. An error that it returns ends the wait.
type Watcher func(service string, cause error) error

type watcherKey struct{}

// Watch returns a context under which Do waits for failing services and tells w.
func Watch(ctx context.Context, w Watcher) context.Context {
	return context.WithValue(ctx, watcherKey{}, w)
}

// Do calls try until it succeeds, fails permanently or ctx ends, with growing pauses.
// Without a Watcher it tries once, so that no command waits in silence.
func Do(ctx context.Context, service string, try func() error) error {
	err := try()
	watcher, watched := ctx.Value(watcherKey{}).(Watcher)
	if err == nil || !watched {
		return err
	}
	defer func() { _ = watcher(service, nil) }()
	for pause := firstPause; err != nil && !IsPermanent(err) && ctx.Err() == nil; pause = min(2*pause, longestPause) {
		if stop := watcher(service, err); stop != nil {
			return stop
		}
		if err := Sleep(ctx, pause/2+rand.N(pause/2)); err != nil {
			return err
		}
		err = try()
	}
	return err
}

// Sleep pauses, and returns the cause if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
