package kafka

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/deletegroups"
	"github.com/segmentio/kafka-go/protocol/describegroups"
	"github.com/segmentio/kafka-go/protocol/offsetcommit"
)

// MemberInfo describes one process in a group.
type MemberInfo struct {
	Label, Definition string
	Shards            []int // may be empty during a rebalance
}

// GroupMembers lists a group's members by label. A missing group has none.
func (c *Client) GroupMembers(ctx context.Context, group string) ([]MemberInfo, error) {
	var members []MemberInfo
	err := c.withCoordinator(ctx, groupKey(group), func(broker string) error {
		var reply describegroups.Response
		req := describegroups.Request{Groups: []string{group}}
		if err := c.call(ctx, broker, request{key: protocol.DescribeGroups}, req, &reply); err != nil {
			return err
		}
		if len(reply.Groups) != 1 {
			return badReply(broker)
		}
		for _, m := range reply.Groups[0].Members {
			member := MemberInfo{Label: m.ClientID, Shards: parseHolding(m.MemberAssignment).Running}
			if at := strings.LastIndex(m.ClientID, definitionMark); at >= 0 {
				member.Label, member.Definition = m.ClientID[:at], m.ClientID[at+len(definitionMark):]
			}
			members = append(members, member)
		}
		return unlessMissing(refused(reply.Groups[0].ErrorCode, ""))
	})
	slices.SortFunc(members, func(a, b MemberInfo) int { return cmp.Compare(a.Label, b.Label) })
	return members, wrap(err, "describe group %q", group)
}

// DeleteGroup deletes a group that has no members. A missing one is no error.
func (c *Client) DeleteGroup(ctx context.Context, group string) error {
	err := c.withCoordinator(ctx, groupKey(group), func(broker string) error {
		var reply deletegroups.Response
		req := deletegroups.Request{GroupIDs: []string{group}}
		if err := c.call(ctx, broker, request{key: protocol.DeleteGroups}, req, &reply); err != nil {
			return err
		}
		if len(reply.Responses) != 1 {
			return badReply(broker)
		}
		return unlessMissing(refused(reply.Responses[0].ErrorCode, ""))
	})
	return wrap(err, "delete group %q", group)
}

func unlessMissing(err error) error {
	if errors.Is(err, kafkago.GroupIdNotFound) {
		return nil
	}
	return err
}

// Mirror stores offsets, by topic and partition, as the group's, for the usual
// lag tools to show. During a rebalance it may fail with a retriable error.
func (m *Member) Mirror(ctx context.Context, offsets map[string]map[int32]int64) error {
	req := offsetcommit.Request{GroupID: m.config.Name}
	for name, partitions := range offsets {
		topic := offsetcommit.RequestTopic{Name: name}
		for partition, offset := range partitions {
			topic.Partitions = append(topic.Partitions,
				offsetcommit.RequestPartition{PartitionIndex: partition, CommittedOffset: offset, CommittedLeaderEpoch: -1})
		}
		req.Topics = append(req.Topics, topic)
	}
	if len(req.Topics) == 0 {
		return nil
	}
	err := m.withCoordinator(ctx, func(broker string) error {
		req.MemberID, req.GenerationID = m.identity()
		var reply offsetcommit.Response
		if err := m.client.call(ctx, broker, request{key: protocol.OffsetCommit}, req, &reply); err != nil {
			return err
		}
		var errs []error
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				errs = append(errs, wrap(refused(p.ErrorCode, ""), "topic %q partition %d", topic.Name, p.PartitionIndex))
			}
		}
		return gravest(errs)
	})
	return wrap(err, "store the offsets of group %q", m.config.Name)
}
