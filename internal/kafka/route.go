package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// layout is one broker's view of the cluster.
type layout struct {
	brokers    map[int32]string
	controller string
	topics     []metadata.ResponseTopic
}

func address(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// leaders returns an address for each partition, or "" where there is no leader.
func (l layout) leaders(topic string) ([]string, error) {
	i := slices.IndexFunc(l.topics, func(t metadata.ResponseTopic) bool { return t.Name == topic })
	if i < 0 || l.topics[i].ErrorCode == int16(kafkago.UnknownTopicOrPartition) {
		return nil, fmt.Errorf("%w; check the name, or create it", ErrNoTopic)
	}
	if err := refused(l.topics[i].ErrorCode, ""); err != nil {
		return nil, err
	}
	leaders := make([]string, len(l.topics[i].Partitions))
	for _, p := range l.topics[i].Partitions {
		if uint(p.PartitionIndex) < uint(len(leaders)) {
			leaders[p.PartitionIndex] = l.brokers[p.LeaderID]
		}
	}
	return leaders, nil
}

// withAnyBroker runs ask on the broker that last answered, and moves on to
// another for the next time if it does not.
func (c *Client) withAnyBroker(ask func(broker string) error) error {
	c.mu.Lock()
	contacts := c.contacts
	c.mu.Unlock()
	if len(contacts) == 0 {
		return errors.New("no Kafka brokers are set; give at least one host:port")
	}
	err := ask(contacts[0])
	if remedyFor(err) == resend {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.contacts[0] == contacts[0] {
			c.contacts = slices.Concat(c.contacts[1:], contacts[:1])
		}
	}
	return err
}

// layoutAt asks one broker about some topics, or about all if topics is nil.
func (c *Client) layoutAt(ctx context.Context, broker string, topics []string) (layout, error) {
	var reply metadata.Response
	if err := c.call(ctx, broker, request{key: protocol.Metadata}, metadata.Request{TopicNames: topics}, &reply); err != nil {
		return layout{}, err
	}
	l := layout{brokers: map[int32]string{}, topics: reply.Topics}
	for _, b := range reply.Brokers {
		l.brokers[b.NodeID] = address(b.Host, b.Port)
	}
	if l.controller = l.brokers[reply.ControllerID]; l.controller == "" {
		l.controller = broker
	}
	return l, nil
}

// layout asks any broker, and remembers the others in case that one goes down.
func (c *Client) layout(ctx context.Context, topics []string) (l layout, err error) {
	err = c.withAnyBroker(func(broker string) error {
		if l, err = c.layoutAt(ctx, broker, topics); err != nil {
			return err
		}
		contacts := append([]string{broker}, c.config.Brokers...)
		for _, other := range l.brokers {
			contacts = append(contacts, other)
		}
		slices.Sort(contacts[1:])
		others := slices.DeleteFunc(slices.Compact(contacts[1:]), func(other string) bool { return other == broker })
		c.mu.Lock()
		defer c.mu.Unlock()
		c.contacts = contacts[:1+len(others)]
		return nil
	})
	return l, err
}

// freshLeaders asks for the leaders of a topic's partitions and remembers them.
func (c *Client) freshLeaders(ctx context.Context, topic string) ([]string, error) {
	l, err := c.layout(ctx, []string{topic})
	if err != nil {
		return nil, err
	}
	leaders, err := l.leaders(topic)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leaders[topic] = leaders
	return leaders, err
}

func (c *Client) leader(ctx context.Context, topic string, partition int32) (string, error) {
	c.mu.Lock()
	leaders := c.leaders[topic]
	c.mu.Unlock()
	if uint(partition) < uint(len(leaders)) && leaders[partition] != "" {
		return leaders[partition], nil
	}
	leaders, err := c.freshLeaders(ctx, topic)
	switch {
	case err != nil:
		return "", err
	case uint(partition) >= uint(len(leaders)):
		// Worth a retry: brokers hear of added partitions one by one.
		return "", &refusal{kafkago.UnknownTopicOrPartition, fmt.Sprintf("the topic has %d partitions", len(leaders))}
	case leaders[partition] == "":
		return "", &refusal{code: kafkago.LeaderNotAvailable}
	}
	return leaders[partition], nil
}

// doubtLeaders forgets a topic's leaders if err may come from a move.
func (c *Client) doubtLeaders(topic string, err error) {
	if mayHaveMoved(err) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.leaders, topic)
	}
}

func mayHaveMoved(err error) bool {
	return remedyFor(err) == resend && !errors.Is(err, kafkago.ConcurrentTransactions)
}

// withLeader runs ask, with retries, on the leader of a partition.
func (c *Client) withLeader(ctx context.Context, topic string, partition int32, ask func(broker string) error) error {
	return persist(ctx, func() error {
		broker, err := c.leader(ctx, topic, partition)
		if err != nil {
			return err
		}
		err = ask(broker)
		c.doubtLeaders(topic, err)
		return err
	})
}

// coordinatorKey names a group or a transactional id.
type coordinatorKey struct {
	name string
	kind kafkago.CoordinatorKeyType
}

func groupKey(name string) coordinatorKey {
	return coordinatorKey{name, kafkago.CoordinatorKeyTypeConsumer}
}

func (c *Client) coordinator(ctx context.Context, key coordinatorKey) (string, error) {
	c.mu.Lock()
	known := c.coordinators[key]
	c.mu.Unlock()
	if known != "" {
		return known, nil
	}
	var reply findcoordinator.Response
	err := c.withAnyBroker(func(broker string) error {
		req := findcoordinator.Request{Key: key.name, KeyType: int8(key.kind)}
		if err := c.call(ctx, broker, request{key: protocol.FindCoordinator}, req, &reply); err != nil {
			return err
		}
		return refused(reply.ErrorCode, "")
	})
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.coordinators[key] = address(reply.Host, reply.Port)
	return c.coordinators[key], nil
}

// withCoordinator runs ask, with retries, on a coordinator.
func (c *Client) withCoordinator(ctx context.Context, key coordinatorKey, ask func(broker string) error) error {
	return persist(ctx, func() error {
		broker, err := c.coordinator(ctx, key)
		if err != nil {
			return err
		}
		if err = ask(broker); mayHaveMoved(err) || errors.Is(err, errOutcomeUnknown) {
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.coordinators, key)
		}
		return err
	})
}
