package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTrimDoesNotWaitForFollowers(t *testing.T) {
	r := newFakeRig(t, nil)
	r.fake.ControlKey(kmsg.DeleteRecords.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		if wait := request.(*kmsg.DeleteRecordsRequest).TimeoutMillis; wait > 0 {
			t.Errorf("the broker may hold the request for %d ms", wait)
		}
		reply := request.ResponseKind().(*kmsg.DeleteRecordsResponse)
		reply.Topics = []kmsg.DeleteRecordsResponseTopic{{Topic: r.name,
			Partitions: []kmsg.DeleteRecordsResponseTopicPartition{{ErrorCode: kerr.RequestTimedOut.Code}}}}
		return reply, nil, true
	})
	check(t, r.client.Trim(r.ctx, r.name, 0, 1))
}

func TestBoundsOfAPartitionThatTheBrokerDoesNotKnowYet(t *testing.T) {
	r := newRig(t, 1, nil)
	check(t, r.client.Produce(r.ctx, r.outgoing("a", "b", "c")))
	check(t, r.client.Trim(r.ctx, r.name, 0, 1))
	start, end, err := r.client.Bounds(r.ctx, r.name, 0)
	check(t, err)
	same(t, "bounds", []int64{start, end}, []int64{1, 3})
	if _, _, err := r.client.Bounds(r.ctx, r.name, 1); !Retriable(err) {
		t.Errorf("got %v, want an error that is worth waiting out", err)
	}
}
