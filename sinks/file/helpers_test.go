package file

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/connect"
	"streamer/internal/spec"
	"streamer/sinks"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plan reads a target's fields. All ports are written.
func plan(t testing.TB, dir string, services *connect.Services, fields string, in sinks.Input) (sinks.Sink, error) {
	t.Helper()
	var target struct {
		Config `yaml:",inline"`
		Format spec.Text `yaml:"format"`
	}
	must(t, spec.Decode("target.yaml", []byte("{"+fields+"}"), &target, nil))
	for i := range in.Ports {
		in.Write = append(in.Write, i)
	}
	in.Format = target.Format
	return target.Plan(t.Context(), &sinks.Env{Dir: dir, Services: services}, in)
}

var errLoss = errors.New("rows are lost")

// owner is a shard that has the given bookmark, and refuses to lose rows.
func owner(bookmark string) sinks.Shard {
	return sinks.Shard{
		Bookmark: bookmark, Confirm: func(context.Context) error { return nil },
		Lose: func(what, _ string) error { return fmt.Errorf("%w: %s", errLoss, what) },
	}
}

// write returns the messages of the rows that fail.
func write(t testing.TB, w sinks.Writer, rows *batch.Batch) (failed []string) {
	t.Helper()
	var failures batch.Failures
	must(t, w.Write(rows, &failures))
	for _, failure := range failures.List() {
		failed = append(failed, fmt.Sprintf("%d %s: %s", failure.Row, failure.Code, failure.Message))
	}
	return failed
}
