package deployment

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"streamer/internal/kafka"
)

// unknownRecords finds the topics that have records which their targets' updates would not know of.
func (a *Admission) unknownRecords(ctx context.Context) (losses []Loss, err error) {
	for _, target := range a.Plan.Targets {
		topic, step := target.Sink.Traits().Topic, target.Node.Step
		remembered := func(c *Checkpoint) bool { return c != nil && c.Fingerprints[target.Node.Name] != "" }
		if topic == "" || !target.Input.Updates.Set() || slices.ContainsFunc(a.Checkpoints, remembered) {
			continue
		}
		if err := kafka.Wait(ctx, func() error { return a.requireEmpty(ctx, topic) }); err == nil || errors.Is(err, kafka.ErrNoTopic) {
			continue
		} else if !errors.Is(err, errHasRecords) {
			return nil, err
		}
		losses = append(losses, Loss{
			What: fmt.Sprintf("topic %s has records, and step %s would take their keys for missing, as it knows only what it writes itself",
				topic, step),
			Instead: "write to a new topic; or, if they come from records that this feed can read again, " + a.rebuild(),
			Flag:    DropState + " " + step,
		})
	}
	return losses, nil
}

var errHasRecords = errors.New("the topic has records")

func (a *Admission) requireEmpty(ctx context.Context, topic string) error {
	ends, err := a.deployment.kafka.EndOffsets(ctx, topic, true)
	for partition := 0; partition < len(ends) && err == nil; partition++ {
		err = a.deployment.kafka.Scan(ctx, topic, int32(partition), 0, ends[partition], func(kafka.Record) error { return errHasRecords })
	}
	return err
}
