package engine

import (
	"context"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/ledger"
	"streamer/topology"
)

// restMode runs the live generation for a deploy that has fenced it, so that what was on its way arrives.
// It begins no load, and reads the topics only if it has an end.
type restMode struct {
	liveMode
	job   *ledger.Job
	reads bool
}

func (m *restMode) duties() duties { return duties{ownsRun: m.reads, readsTopics: m.reads} }

func (m *restMode) locate(ctx context.Context, t *topology.Topology) (*deployment.Deployment, *topology.Topology, error) {
	d, err := deployment.Find(ctx, m.kafka, t.Name)
	if err == nil {
		err = m.permit(d.Ledger, t)
	}
	return d, t, err
}

func (m *restMode) permit(l *ledger.Ledger, _ *topology.Topology) error {
	if l.Job == nil || l.Job.Owner != m.job.Owner {
		return ErrTakenOver
	}
	return nil
}

func (*restMode) resumesAfter(context.Context, *topology.Topology, error) bool { return false }
