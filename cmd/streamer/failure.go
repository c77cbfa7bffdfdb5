package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"streamer/internal/clickhouse"
	"streamer/internal/command/produce"
	"streamer/internal/command/starter"
	"streamer/internal/command/workflow"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/preview"
	"streamer/internal/lineage/rerun"
	"streamer/internal/spec"
)

const (
	exitFailed    = 1
	exitWrongCall = 2
)

// wrongCall marks an error in the command line or the topology.
type wrongCall struct{ error }

// Unwrap returns a list so that spec.Problems looks inside.
func (w wrongCall) Unwrap() []error { return []error{w.error} }

func has[E error](err error) bool { return errors.As(err, new(E)) }

// isWrongCall reports whether the same call would fail again, however well the services run.
func isWrongCall(err error) bool {
	return has[wrongCall](err) || has[*spec.Problem](err) || has[produce.InputError](err) || has[starter.Refusal](err) ||
		has[rerun.Mistake](err) || has[clickhouse.Unsafe](err) || errors.Is(err, deployment.ErrRefused) ||
		errors.Is(err, preview.ErrNoInput) || errors.Is(err, preview.ErrNoStep) || errors.Is(err, workflow.ErrNothingToResume)
}

// fail tells why a command has failed, and returns its exit status.
func (a *app) fail(w io.Writer, cmd *cobra.Command, err error) int {
	switch {
	case !a.started:
		err = wrongCall{fmt.Errorf("%w\nSee: %s --help", err, cmd.CommandPath())}
	case noLocalService(err):
		err = fmt.Errorf("%w\nTo try things out, run streamer dev in another terminal.", err) //nolint:staticcheck // a sentence for the user
	}
	for _, problem := range spec.Problems(err) {
		switch {
		case a.json && problem.Set():
			newLogger(w, true).Error(problem.Message, "file", problem.File, "line", problem.Line, "column", problem.Column)
		case a.json:
			newLogger(w, true).Error(problem.Message)
		case problem.Set():
			fmt.Fprintln(w, problem)
		default:
			fmt.Fprintln(w, "streamer:", problem)
		}
	}
	if isWrongCall(err) {
		return exitWrongCall
	}
	return exitFailed
}

// noLocalService reports whether nothing listens where dev would.
func noLocalService(err error) bool {
	dial, ok := errors.AsType[*net.OpError](err)
	if !ok || !errors.Is(dial, syscall.ECONNREFUSED) {
		return false
	}
	address, _ := dial.Addr.(*net.TCPAddr)
	return address != nil && address.IP.IsLoopback() && slices.Contains([]int{9092, 8081, 6379, 8123}, address.Port)
}
