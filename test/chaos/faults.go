package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// pastSession outlasts a group's session, a lease and a Kafka request.
	pastSession = 15 * time.Second
	// pastEverything also outlasts a ClickHouse request and a transaction.
	pastEverything = 65 * time.Second
)

// A nodeFault is something done to one process or its network, for about the given time.
type nodeFault func(ctx context.Context, n *node, d time.Duration) (happened bool)

// faults returns the deck of faults that touch one feed alone.
func (f *feed) faults() []func(*rand.Rand) fault {
	const second = time.Second
	var deck []func(*rand.Rand) fault
	add := func(kind, part string, least, most time.Duration, do nodeFault) {
		deck = append(deck, func(r *rand.Rand) fault {
			n, d := f.nodes[r.IntN(len(f.nodes))], between(r, least, most)
			return fault{kind, fmt.Sprintf(" (%v) %s", d, n.name), n.name + part, func(ctx context.Context) (bool, error) {
				if part == "" {
					n.busy.Lock()
					defer n.busy.Unlock()
				}
				return do(ctx, n, d), nil
			}}
		})
	}
	add("kill -9", "", 0, pastSession, restartAfter((*node).kill))
	add("clean stop", "", 0, 5*second, restartAfter((*node).stop))
	add("freeze", "", second, 9*second, freeze)
	add("freeze past the session", "", pastSession, 25*second, freeze)
	add("freeze past every timeout", "", pastEverything, pastEverything+second, freeze)
	if f.spills {
		add("wipe the state folder", "", 0, second, wipeState)
		add("wipe the state folder between runs", "", 0, second, whileDown(wipeState))
		add("corrupt the state folder", "", 0, second, corruptState)
		add("corrupt the state folder between runs", "", 0, second, whileDown(corruptState))
		add("fill the state folder", "", 5*second, pastSession, fillState)
	}
	for _, kind := range []string{anInsert, aWrite, aCommit, aDelivery} {
		add("kill -9 after "+kind, "", 0, 5*second, killAfter(kind))
		add("lose the reply to "+kind, " "+kind, 0, time.Millisecond, loseReply(kind))
		add("deliver "+kind+" late", " "+kind, pastSession, 40*second, deliverLate(kind))
	}
	add("deliver "+aTrim+" late", " "+aTrim, pastSession, 30*second, deliverLate(aTrim))
	add("freeze within a transaction", "", pastSession, 20*second, freezeAfter(aWrite))
	add("cut the way to "+toGroup, " to "+toGroup, pastSession, 30*second, cut(toGroup))
	for _, service := range []string{toKafka, toClickHouse, toRedis, toPostgres} {
		way := " to " + service
		add("cut the way"+way, way, second, 20*second, cut(service))
		add("slow the way"+way, way, 5*second, 15*second, impose(service, func() condition { return condition{delay: 300 * time.Millisecond} }))
		add("stall the way"+way, way, second, 20*second, impose(service, func() condition { return condition{stalled: make(chan struct{})} }))
	}
	addSplit := func(moment string, at kmsg.Key) {
		deck = append(deck, func(*rand.Rand) fault {
			return fault{"take one shard from a crew that is frozen " + moment, "", "a crew",
				func(ctx context.Context) (bool, error) { return f.splitCrew(ctx, at), nil }}
		})
	}
	addSplit("before a transaction", kmsg.AddPartitionsToTxn)
	addSplit("within a transaction", kmsg.EndTxn)
	return append(deck, func(r *rand.Rand) fault {
		topic := f.topic([]string{"orders", "payments"}[r.IntN(2)])
		return fault{"add a partition", " to " + topic, topic, func(ctx context.Context) (bool, error) {
			added, err := f.cluster.admin.CreatePartitions(ctx, 1, topic)
			return err == nil && added.Error() == nil, nil
		}}
	})
}

func restartAfter(end func(*node)) nodeFault {
	return func(ctx context.Context, n *node, d time.Duration) bool {
		end(n)
		sleep(ctx, d)
		n.start()
		return true
	}
}

func freeze(ctx context.Context, n *node, d time.Duration) bool {
	n.freeze(ctx, d)
	return true
}

// killAfter kills the process when the service has done what it asked, and it does not know yet.
func killAfter(kind string) nodeFault {
	return func(ctx context.Context, n *node, d time.Duration) bool {
		return n.network.ambush(kind, trap{after: n.kill}) && restartAfter((*node).kill)(ctx, n, d)
	}
}

func freezeAfter(kind string) nodeFault {
	return func(ctx context.Context, n *node, d time.Duration) bool {
		return n.network.ambush(kind, trap{before: func() { n.freeze(ctx, d) }})
	}
}

func loseReply(kind string) nodeFault {
	return func(_ context.Context, n *node, _ time.Duration) bool {
		defer n.trouble.begin()()
		return n.network.ambush(kind, trap{loseReply: true})
	}
}

// deliverLate holds a request until its sender may have given up, or lost its shard.
func deliverLate(kind string) nodeFault {
	return func(ctx context.Context, n *node, d time.Duration) bool {
		defer n.trouble.begin()()
		return n.network.ambush(kind, trap{before: func() { sleep(ctx, d) }})
	}
}

func cut(service string) nodeFault {
	return impose(service, func() condition { return condition{cut: true} })
}

func impose(service string, newCondition func() condition) nodeFault {
	return func(ctx context.Context, n *node, d time.Duration) bool {
		defer n.trouble.begin()()
		c := newCondition()
		n.network.set(service, c)
		sleep(ctx, d)
		if n.network.set(service, condition{}); c.stalled != nil {
			close(c.stalled)
		}
		return true
	}
}

// faults returns the deck of faults that touch all feeds.
func (c *cluster) faults() []func(*rand.Rand) fault {
	outage := func(r *rand.Rand, kind, victim string, begin func(), end func(context.Context) error) fault {
		d := between(r, time.Second, pastSession)
		return fault{kind, fmt.Sprintf(" (%v)", d), victim, func(ctx context.Context) (bool, error) {
			defer c.trouble.begin()()
			begin()
			sleep(ctx, d)
			return true, end(ctx)
		}}
	}
	// One broker may be frozen while another is dead, which leaves no quorum.
	ofBroker := func(kind string, begin func(*server), end func(*server, context.Context) error) func(*rand.Rand) fault {
		return func(r *rand.Rand) fault {
			b := c.brokers[r.IntN(len(c.brokers))]
			f := outage(r, kind, kind, func() { begin(b) }, func(ctx context.Context) error { return end(b, ctx) })
			return fault{kind, f.detail + " " + b.name, kind, func(ctx context.Context) (bool, error) {
				if !b.busy.TryLock() {
					return false, nil
				}
				defer b.busy.Unlock()
				return f.do(ctx)
			}}
		}
	}
	return []func(*rand.Rand) fault{
		ofBroker("kill -9 a broker", (*server).kill, (*server).start),
		ofBroker("freeze a broker", func(b *server) { b.signal(syscall.SIGSTOP) },
			func(b *server, _ context.Context) error { return b.Signal(syscall.SIGCONT) }),
		func(r *rand.Rand) fault {
			return outage(r, "kill -9 Redis", c.redis.name, func() { c.redis.kill() }, c.redis.start)
		},
		func(r *rand.Rand) fault {
			return outage(r, "crash PostgreSQL", c.postgres.name, c.crashPostgres, c.postgres.start)
		},
		func(r *rand.Rand) fault {
			return outage(r, "kill -9 ClickHouse", "clickhouse", c.clickHouse.Kill, c.clickHouse.Restart)
		},
		func(r *rand.Rand) fault {
			choice := rand.New(rand.NewPCG(r.Uint64(), 0))
			return fault{"move leaders", "", "kafka", func(ctx context.Context) (bool, error) { return c.moveLeaders(ctx, choice), nil }}
		},
	}
}

// moveLeaders gives about a third of all partitions to another replica, the coordinators' among them.
func (c *cluster) moveLeaders(ctx context.Context, r *rand.Rand) (moved bool) {
	defer c.trouble.begin()()
	topics, err := c.admin.ListTopicsWithInternal(ctx)
	if err != nil {
		return false
	}
	var reordered kadm.AlterPartitionAssignmentsReq
	var chosen kadm.TopicsSet
	for _, topic := range topics.Sorted() {
		for _, p := range topic.Partitions.Sorted() {
			if r.IntN(3) == 0 && len(p.Replicas) > 1 {
				reordered.Assign(p.Topic, p.Partition, append(p.Replicas[1:], p.Replicas[0]))
				chosen.Add(p.Topic, p.Partition)
			}
		}
	}
	if _, err := c.admin.AlterPartitionAssignments(ctx, reordered); err != nil {
		return false
	}
	elections, _ := c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, chosen)
	for _, partitions := range elections {
		for _, election := range partitions {
			moved = moved || election.Err == nil
		}
	}
	return moved
}
