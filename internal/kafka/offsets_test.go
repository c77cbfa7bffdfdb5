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
		reply.Topics = []kmsg.DeleteRecordsResponseTopic{{Topic: r.name, Partitions: []kmsg.DeleteRecordsResponseTopicPartition{{ErrorCode: kerr.RequestTimedOut.Code}}}}
		return reply, nil, true
	})
	check(t, r.client.Trim(r.ctx, r.name, 0, 1))
}
