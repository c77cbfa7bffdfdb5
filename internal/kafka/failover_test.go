package kafka

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// loseLeader refuses a kind of request for longer than an ordinary call tries.
func (r *rig) loseLeader(key kmsg.Key) {
	back := time.Now().Add(retryWindow + time.Second)
	fault := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: kerr.NotLeaderForPartition, Count: -1,
		When: func(kmsg.Request) bool { return time.Now().Before(back) }})
	r.Cleanup(func() { same(r, "refused", fault.Hits() > 0, true) })
}

func TestCommitOutlastsAFailover(t *testing.T) {
	r := newFakeRig(t, nil)
	transactor := r.fence()
	r.loseLeader(kmsg.Produce)
	check(t, transactor.Commit(r.ctx, r.outgoing("a"), nil))
	same(t, "values", r.values(), []string{"a"})
}

func TestNewTopicMayBeSlowToGetALeader(t *testing.T) {
	r := newFakeRig(t, nil)
	r.loseLeader(kmsg.ListOffsets)
	check(t, r.client.EnsureTopics(r.ctx, TopicSpec{Name: r.name + "-new", Partitions: 1}))
}
