package main

import (
	"encoding/binary"
	"errors"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A transactionCall is a request to a coordinator, under the id of a shard or a crew.
type transactionCall struct {
	key kmsg.Key
	// owner is what follows shardMark in the id.
	owner string
	// shards are those whose checkpoints it adds to the transaction.
	shards  []int
	request kmsg.Request
}

// A meddler may hold a call, or refuse it. Otherwise it is told of the broker's verdict, if one comes.
type meddler func(transactionCall) (answered func(verdict error), err error)

func parseTransactionCall(frame []byte) (call transactionCall, ok bool) {
	// The header has the length, key, version and correlation id, and then the client's name.
	const nameAt = 12
	call.key = kmsg.Key(binary.BigEndian.Uint16(frame[4:]))
	if call.key != kmsg.InitProducerID && call.key != kmsg.AddPartitionsToTxn && call.key != kmsg.EndTxn {
		return call, false
	}
	call.request = call.key.Request()
	call.request.SetVersion(int16(binary.BigEndian.Uint16(frame[6:])))
	nameSize := max(int(int16(binary.BigEndian.Uint16(frame[nameAt:]))), 0)
	if call.request.ReadFrom(call.pastTags(frame[nameAt+2+nameSize:])) != nil {
		return call, false
	}
	var id string
	switch r := call.request.(type) {
	case *kmsg.InitProducerIDRequest:
		if r.TransactionalID != nil {
			id = *r.TransactionalID
		}
	case *kmsg.EndTxnRequest:
		id = r.TransactionalID
	case *kmsg.AddPartitionsToTxnRequest:
		id = r.TransactionalID
		for _, topic := range r.Topics {
			for _, partition := range topic.Partitions {
				if strings.HasSuffix(topic.Topic, ".checkpoints") {
					call.shards = append(call.shards, int(partition))
				}
			}
		}
	}
	_, call.owner, ok = strings.Cut(id, shardMark)
	return call, ok
}

func (c transactionCall) fencesShard() (shard int, fences bool) {
	shard, err := strconv.Atoi(c.owner)
	return shard, err == nil && c.key == kmsg.InitProducerID
}

// pastTags skips the count of a header's tags, of which there are none.
func (c transactionCall) pastTags(rest []byte) []byte {
	if c.request.IsFlexible() {
		return rest[1:]
	}
	return rest
}

func (c transactionCall) outcome(frame []byte) error {
	const bodyAt = 8
	reply := c.request.ResponseKind()
	err := reply.ReadFrom(c.pastTags(frame[bodyAt:]))
	switch r := reply.(type) {
	case *kmsg.InitProducerIDResponse:
		err = errors.Join(err, kerr.ErrorForCode(r.ErrorCode))
	case *kmsg.EndTxnResponse:
		err = errors.Join(err, kerr.ErrorForCode(r.ErrorCode))
	case *kmsg.AddPartitionsToTxnResponse:
		for _, topic := range r.Topics {
			for _, partition := range topic.Partitions {
				if err == nil {
					err = kerr.ErrorForCode(partition.ErrorCode)
				}
			}
		}
	}
	return err
}
