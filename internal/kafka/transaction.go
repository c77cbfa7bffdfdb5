package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/addpartitionstotxn"
	"github.com/segmentio/kafka-go/protocol/endtxn"
)

var (
	errOutcomeUnknown = errors.New("the commit may or may not have happened")
	errStaleRead      = errors.New("a broker answered from an old log")
)

// Transactor commits transactions under one transactional id, one at a time.
type Transactor struct {
	producer *producer
	key      coordinatorKey
	err      error // the failure that ended its use

	expected *place // until the next commit
}

type place struct {
	topicPartition
	offset int64
}

// Fence takes a transactional id from whoever has it. When it returns, the old
// owner can commit nothing more, and its open transaction has been settled.
// The broker aborts any transaction that stays open longer than timeout.
func (c *Client) Fence(ctx context.Context, transactionalID string, timeout time.Duration) (*Transactor, error) {
	t := &Transactor{
		producer: c.newProducer(transactionalID),
		key:      coordinatorKey{transactionalID, kafkago.CoordinatorKeyTypeTransaction},
	}
	err := c.withCoordinator(ctx, t.key, func(broker string) error { return t.producer.register(ctx, broker, timeout) })
	if err != nil {
		return nil, wrap(err, "take transactional id %q", transactionalID)
	}
	return t, nil
}

// Expect makes the next Commit fail unless its first record for a partition gets the given offset.
//
// That proves that the caller has read all that the partition held. A read alone does not: a broker that is cut
// off from its cluster goes on answering from its old log. It cannot acknowledge a write, though.
func (t *Transactor) Expect(in Destination, offset int64) {
	t.expected = &place{topicPartition{in.Topic, in.Partition}, offset}
}

// Commit writes all of o's records in one transaction. reached, which may be
// nil, is called after each step with "enlisted", "produced" and "ended". With
// no records it does nothing.
//
// After any error the outcome is unknown and t is of no more use: Fence again,
// then read what was committed. Without a new epoch, a write that is still on
// its way could join the next transaction.
func (t *Transactor) Commit(ctx context.Context, o *Outgoing, reached func(point string)) error {
	if t.err != nil || o.Empty() {
		return t.err
	}
	o.rewind()
	ctx = throughFailover(ctx)
	for _, step := range []struct {
		run   func(context.Context, *Outgoing) error
		point string
	}{{t.enlist, "enlisted"}, {t.write, "produced"}, {t.end, "ended"}} {
		if err := step.run(ctx, o); err != nil {
			t.err = wrap(err, "commit as %q", t.key.name)
			return t.err
		}
		if reached != nil {
			reached(step.point)
		}
	}
	return nil
}

func (t *Transactor) enlist(ctx context.Context, o *Outgoing) error {
	p := t.producer
	req := addpartitionstotxn.Request{TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch}
	for _, queues := range byTopic(o.sorted()) {
		topic := addpartitionstotxn.RequestTopic{Name: queues[0].topic}
		for _, q := range queues {
			topic.Partitions = append(topic.Partitions, q.partition)
		}
		req.Topics = append(req.Topics, topic)
	}
	return p.client.withCoordinator(ctx, t.key, func(broker string) error {
		var reply addpartitionstotxn.Response
		if err := p.client.call(ctx, broker, request{key: protocol.AddPartitionsToTxn}, req, &reply); err != nil {
			return err
		}
		return t.enlistError(ctx, reply)
	})
}

func (t *Transactor) enlistError(ctx context.Context, reply addpartitionstotxn.Response) error {
	// When one partition is refused, the others get this code.
	const notAttempted = 55
	var errs []error
	for _, topic := range reply.Results {
		for _, result := range topic.Results {
			if result.ErrorCode == 0 || result.ErrorCode == notAttempted {
				continue
			}
			err := refused(result.ErrorCode, "")
			if errors.Is(err, kafkago.UnknownTopicOrPartition) {
				if _, missing := t.producer.client.freshLeaders(ctx, topic.Name); missing != nil {
					err = missing
				}
			}
			errs = append(errs, wrap(err, "add topic %q partition %d", topic.Name, result.PartitionIndex))
		}
	}
	return gravest(errs)
}

func (t *Transactor) write(ctx context.Context, o *Outgoing) error {
	expected := t.expected
	t.expected = nil
	if err := t.producer.write(ctx, o); err != nil || expected == nil {
		return err
	}
	if first, _, _ := o.Range(expected.topic, expected.partition); first != expected.offset {
		return fmt.Errorf("%w: topic %q partition %d ended at offset %d, not %d", errStaleRead, expected.topic, expected.partition, first, expected.offset)
	}
	return nil
}

func (t *Transactor) end(ctx context.Context, _ *Outgoing) error {
	p := t.producer
	req := endtxn.Request{TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Committed: true}
	return p.client.withCoordinator(ctx, t.key, func(broker string) error {
		var reply endtxn.Response
		err := p.client.call(ctx, broker, request{key: protocol.EndTxn}, req, &reply)
		if lost, ok := errors.AsType[*connectionError](err); ok && lost.sent {
			// Not resent: EndTxn does not name its transaction, so a first copy
			// that arrived late would commit half of the next one.
			return fmt.Errorf("%w: %w", errOutcomeUnknown, err)
		} else if err != nil {
			return err
		}
		return refused(reply.ErrorCode, "")
	})
}
