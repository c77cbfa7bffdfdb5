package kafka

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (r *rig) join(label string, shards int, session time.Duration) *Member {
	m := r.newClient().Join(r.ctx, GroupConfig{Name: r.name, Shards: shards, Label: label, Topics: []string{r.name}, Session: session})
	r.Cleanup(func() { m.Leave(r.ctx) })
	return m
}

// await follows Changes, as the engine does, until m is to run n shards.
func (r *rig) await(m *Member, n int) []int {
	r.Helper()
	for {
		if shards := m.Assigned(); len(shards) == n {
			return shards
		}
		check(r, m.Err())
		select {
		case <-m.Changes():
		case <-r.ctx.Done():
			r.Fatalf("%s has shards %v, want %d", m.config.Label, m.Assigned(), n)
		}
	}
}

func (r *rig) confirm(m *Member, shard int) bool {
	r.Helper()
	ours, err := m.Confirm(r.ctx, shard)
	check(r, err)
	return ours
}

func TestShardsMoveOnlyAfterRelease(t *testing.T) {
	r := newRig(t, 1, nil)
	a := r.join("a", 4, 0)
	r.await(a, 4)
	b := r.join("b", 4, 0)
	same(t, "kept", r.await(a, 2), []int{0, 1})
	same(t, "confirmed", []bool{r.confirm(a, 0), r.confirm(a, 2), r.confirm(b, 2), r.confirm(b, 3)}, []bool{true, false, false, false})

	a.Release(3)
	same(t, "first handover", r.await(b, 1), []int{3})
	a.Release(2)
	same(t, "second handover", r.await(b, 2), []int{2, 3})
	same(t, "still kept", a.Assigned(), []int{0, 1})

	members, err := r.client.GroupMembers(r.ctx, r.name)
	check(t, err)
	same(t, "members", members, []MemberInfo{{Label: "a", Shards: []int{0, 1}}, {Label: "b", Shards: []int{2, 3}}})
	final(t, r.client.DeleteGroup(r.ctx, r.name), "stop the processes")

	a.Leave(r.ctx)
	same(t, "after Leave", len(a.Assigned()), 0)
	members, err = r.client.GroupMembers(r.ctx, r.name)
	check(t, err)
	same(t, "members after Leave", len(members), 1)
	r.await(b, 4)
	b.Leave(r.ctx)
	for range 2 {
		check(t, r.client.DeleteGroup(r.ctx, r.name))
	}
	members, err = r.client.GroupMembers(r.ctx, r.name)
	check(t, err)
	same(t, "members of no group", members, nil)
}

func TestShardsNeverSeenNeedNoRelease(t *testing.T) {
	r := newRig(t, 1, nil)
	a := r.join("a", 2, 0)
	same(t, "confirmed", r.confirm(a, 1), true)
	same(t, "moved", r.await(r.join("b", 2, 0), 1), []int{1})
}

func TestOtherToolsCanReadTheGroup(t *testing.T) {
	r := newRig(t, 2, nil)
	m := r.join("a", 2, 0)
	r.await(m, 2)
	check(t, m.Mirror(r.ctx, map[string]map[int32]int64{r.name: {1: 42}}))

	witness := r.witness()
	described, err := (&kmsg.DescribeGroupsRequest{Groups: []string{r.name}}).RequestWith(r.ctx, witness)
	check(t, err)
	group := described.Groups[0]
	var subscription kmsg.ConsumerMemberMetadata
	check(t, subscription.ReadFrom(group.Members[0].ProtocolMetadata))
	check(t, new(kmsg.ConsumerMemberAssignment).ReadFrom(group.Members[0].MemberAssignment))
	same(t, "group", append(subscription.Topics, group.ProtocolType), []string{r.name, "consumer"})

	offsets, err := (&kmsg.OffsetFetchRequest{Group: r.name}).RequestWith(r.ctx, witness)
	check(t, err)
	same(t, "offset", offsets.Topics[0].Partitions[0].Offset, 42)
}

func TestAnotherShardCountIsTurnedAway(t *testing.T) {
	r := newRig(t, 1, nil)
	a := r.join("a", 2, 0)
	r.await(a, 2)
	b := r.join("b", 3, 0)
	<-b.Changes()
	final(t, b.Err(), "another number of shards")
	_, err := b.Confirm(r.ctx, 0)
	is(t, err, b.Err())
	same(t, "confirmed", r.confirm(a, 1), true)
}

func TestDeadMembersShardsMove(t *testing.T) {
	r := newFakeRig(t, nil)
	a := r.join("a", 2, time.Second)
	r.await(a, 2)
	b := r.join("b", 2, time.Second)
	r.await(a, 1)

	time.Sleep(1500 * time.Millisecond) // a drain longer than the session
	same(t, "moved during the drain", b.Assigned(), nil)
	a.client.Close()
	r.await(b, 2)
}

func TestEvictedMemberLosesItsShards(t *testing.T) {
	r := newFakeRig(t, nil)
	a := r.join("a", 1, time.Second)
	r.await(a, 1)
	id, _ := a.identity()
	cutOff := r.fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.CoordinatorNotAvailable, Count: -1,
		When: func(req kmsg.Request) bool { return req.(*kmsg.HeartbeatRequest).MemberID == id },
	})
	b := r.join("b", 1, time.Second)
	r.await(b, 1)
	same(t, "before it knows", a.Assigned(), []int{0})
	cutOff.Remove()
	same(t, "confirmed", []bool{r.confirm(a, 0), r.confirm(b, 0)}, []bool{false, true})
	same(t, "once it knows", a.Assigned(), nil)
	b.Leave(r.ctx)
	r.await(a, 1)
}

func TestJoinRidesOutLostReplies(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat} {
		t.Run(key.Name(), func(t *testing.T) {
			r := newFakeRig(t, nil)
			r.loseNextReply(key)
			same(t, "confirmed", r.confirm(r.join("a", 1, time.Second), 0), true)
		})
	}
}

func TestAssignIsBalancedStickyAndCooperative(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			shards, members := 1+random.IntN(16), make([]holding, 1+random.IntN(6))
			owner := map[int]int{}
			for shard := range shards {
				if m := random.IntN(1 + random.IntN(len(members)+1)); m < len(members) {
					members[m].Running, owner[shard] = append(members[m].Running, shard), m
				}
			}
			first := assign(shards, members)
			for m, own := range first {
				for _, shard := range own {
					if old, held := owner[shard]; held && old != m {
						t.Fatalf("shard %d went to %d while %d held it", shard, m, old)
					}
				}
			}
			released := make([]holding, len(members))
			for m := range released {
				released[m].Running = first[m]
			}
			second := assign(shards, released)
			var all []int
			for m, own := range second {
				if len(own) < shards/len(members) || len(own) > (shards+len(members)-1)/len(members) {
					t.Fatalf("unbalanced: %v", second)
				}
				kept := slices.DeleteFunc(slices.Clone(own), func(shard int) bool { return !slices.Contains(members[m].Running, shard) })
				same(t, "shards kept", len(kept), min(len(own), len(members[m].Running)))
				all = append(all, own...)
			}
			slices.Sort(all)
			same(t, "each shard once", []int{len(all), len(slices.Compact(all))}, []int{shards, shards})
		})
	}
}

func FuzzParseHolding(f *testing.F) {
	seed, err := holding{Running: []int{0, 9}, Draining: []int{-1}}.subscription([]string{"orders"})
	check(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, message []byte) {
		h := parseHolding(message)
		for _, shard := range slices.Concat(assign(4, []holding{h, h})...) {
			if shard < 0 || shard >= 4 {
				t.Fatalf("assigned shard %d", shard)
			}
		}
	})
}
