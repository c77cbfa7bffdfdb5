package kafka

import (
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// whileOpen commits a value, and calls during when it has been written but has no marker yet.
func (r *rig) whileOpen(transactor *Transactor, value string, during func()) {
	check(r, transactor.Commit(r.ctx, r.outgoing(value), func(point string) {
		if point == "produced" {
			during()
		}
	}))
}

// reading gives a read time to go wrong, and returns a function that waits for its result.
func (r *rig) reading(read func() ([]byte, error)) func() string {
	var value []byte
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	time.Sleep(200 * time.Millisecond)
	return func() string {
		check(r, <-done)
		return string(value)
	}
}

func (r *rig) latest() ([]byte, error) { return r.client.Latest(r.ctx, r.name, 0) }
func (r *rig) stable() ([]byte, error) { return r.client.Last(r.ctx, r.name, 0, true) }

func TestLatestWaitsForMarkers(t *testing.T) {
	r := newRig(t, 1, nil)
	same(t, "at first", r.reading(r.latest)(), "")
	transactor := r.fence()
	check(t, transactor.Commit(r.ctx, r.outgoing("old"), nil))
	var result func() string
	r.whileOpen(transactor, "new", func() {
		same(t, "stable", r.reading(r.stable)(), "old")
		result = r.reading(r.latest)
	})
	same(t, "latest", result(), "new")
}

func TestLatestIsNotHeldBackByAnotherTransaction(t *testing.T) {
	r := newRig(t, 1, nil)
	other, err := r.client.Fence(r.ctx, r.name+"-other", time.Minute)
	check(t, err)
	var result func() string
	r.whileOpen(other, "old", func() {
		check(t, r.fence().Commit(r.ctx, r.outgoing("new"), nil))
		result = r.reading(r.latest)
	})
	same(t, "latest", result(), "new")
}

func TestLastFindsARecordThatWasTrimmedUpToBeforeItsMarker(t *testing.T) {
	r := newRig(t, 1, nil)
	transactor := r.fence()
	check(t, transactor.Commit(r.ctx, r.outgoing("old"), nil))
	var result func() string
	r.whileOpen(transactor, "new", func() {
		check(t, r.client.Trim(r.ctx, r.name, 0, r.end(false)-1))
		result = r.reading(r.stable)
	})
	same(t, "stable", result(), "new")
}

func TestLatestTakesNoBrokersWordForTheEnd(t *testing.T) {
	r := newFakeRig(t, nil)
	check(t, r.client.Produce(r.ctx, r.outgoing("old", "new")))
	r.fake.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		if request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp != kafkago.LastOffset {
			return nil, nil, false
		}
		reply := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		reply.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: r.name, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 1}}}}
		return reply, nil, true
	})
	same(t, "stable", r.reading(r.stable)(), "old")
	same(t, "latest", r.reading(r.latest)(), "new")
}
