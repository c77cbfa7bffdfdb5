package pinned

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamer/test/testenv/services"
)

type topic struct {
	Name       string
	Config     map[string]*string
	Partitions []partition
}

// partition has an entry for each offset from Start on.
type partition struct {
	Start   int64
	Entries []entry
}

// entry is a record, or the marker that ends its writer's transaction.
type entry struct {
	// Writer numbers the partition's transactional producers from 1.
	Writer  int                `json:",omitempty"`
	Marker  string             `json:",omitempty"`
	Millis  int64              `json:",omitempty"`
	Key     []byte             `json:",omitzero"`
	Value   []byte             `json:",omitzero"`
	Headers []kgo.RecordHeader `json:",omitempty"`
}

const commitMarker, abortMarker = "commit", "abort"

func (d *deployment) client(options ...kgo.Opt) *kgo.Client {
	d.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(services.Kafka(d.t)), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond))...)
	d.must(err)
	d.t.Cleanup(client.Close)
	return client
}

// topicsEndingIn returns the deployment's topics that have a suffix.
func (d *deployment) topicsEndingIn(suffix string) (names []string) {
	d.t.Helper()
	all, err := kmsg.NewPtrMetadataRequest().RequestWith(d.t.Context(), d.kafka) // kadm would answer from its cache
	d.must(err)
	for _, topic := range all.Topics {
		if name := *topic.Topic; (strings.HasPrefix(name, d.name+".") || strings.HasPrefix(name, d.name+"-")) && strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// deleteTopics removes what an earlier test of the same deployment has left.
func (d *deployment) deleteTopics() {
	d.t.Helper()
	deleted, err := d.admin.DeleteTopics(d.t.Context(), d.topicsEndingIn("")...)
	d.must(errors.Join(err, deleted.Error()))
	d.await("old topics to go", func() bool { return len(d.topicsEndingIn("")) == 0 })
}

func (d *deployment) createTopic(name string, partitions int, config map[string]*string) {
	d.t.Helper()
	_, err := d.admin.CreateTopic(d.t.Context(), int32(partitions), -1, config, name)
	d.must(err)
	d.await("topic "+name, func() bool {
		ends, err := d.admin.ListEndOffsets(d.t.Context(), name)
		return err == nil && ends.Error() == nil && len(ends[name]) == partitions
	})
}

func (d *deployment) recordsFrom(name string, partition int, offset int64) (records int) {
	log := d.recordTopic(name).Partitions[partition]
	for _, entry := range log.Entries[offset-log.Start:] {
		if entry.Value != nil {
			records++
		}
	}
	return records
}

func (d *deployment) recordTopic(name string) topic {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	defer cancel()
	recorded := topic{Name: name, Config: map[string]*string{}}
	configs, err := d.admin.DescribeTopicConfigs(ctx, name)
	d.must(err)
	for _, config := range configs[0].Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			recorded.Config[config.Key] = config.Value
		}
	}
	starts, err := d.admin.ListStartOffsets(ctx, name)
	d.must(errors.Join(err, starts.Error()))
	ends, err := d.admin.ListEndOffsets(ctx, name)
	d.must(errors.Join(err, ends.Error()))
	for number := range int32(len(ends[name])) {
		recorded.Partitions = append(recorded.Partitions, d.recordPartition(ctx, starts[name][number], ends[name][number].Offset))
	}
	return recorded
}

func (d *deployment) recordPartition(ctx context.Context, start kadm.ListedOffset, end int64) partition {
	d.t.Helper()
	reader := d.client(kgo.KeepControlRecords(), kgo.FetchMaxWait(50*time.Millisecond),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{start.Topic: {start.Partition: kgo.NewOffset().At(start.Offset)}}))
	defer reader.Close()
	log, writers := partition{Start: start.Offset}, map[int64]int{}
	for next := start.Offset; next < end; {
		fetches := reader.PollFetches(ctx)
		d.must(fetches.Err())
		for _, r := range fetches.Records() {
			e := entry{Millis: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value, Headers: r.Headers}
			if r.Attrs.IsControl() {
				// A marker's key is a version and a type, of two bytes each.
				e = entry{Marker: []string{abortMarker, commitMarker}[r.Key[3]]}
			}
			if r.Attrs.IsTransactional() {
				if writers[r.ProducerID] == 0 {
					writers[r.ProducerID] = len(writers) + 1
				}
				e.Writer = writers[r.ProducerID]
			}
			if len(log.Entries) == 0 {
				log.Start = r.Offset // a running feed may have trimmed it meanwhile
			}
			log.Entries, next = append(log.Entries, e), r.Offset+1
		}
	}
	return log
}

// restoreTopic writes every entry at its offset, in transactions as they were, and checks the result.
func (d *deployment) restoreTopic(recorded topic) {
	d.t.Helper()
	d.createTopic(recorded.Name, len(recorded.Partitions), recorded.Config)
	for number, log := range recorded.Partitions {
		d.restorePartition(recorded.Name, int32(number), log)
	}
	if diff := cmp.Diff(recorded.Partitions, d.recordTopic(recorded.Name).Partitions, cmpopts.EquateEmpty()); diff != "" {
		d.t.Fatalf("topic %s is not as it was recorded (-want +got):\n%s", recorded.Name, diff)
	}
}

func (d *deployment) restorePartition(name string, number int32, log partition) {
	d.t.Helper()
	ctx, writers, open := d.t.Context(), map[int]*kgo.Client{0: d.kafka}, map[int]bool{0: true}
	for offset, e := range append(trimmedHead(log), log.Entries...) {
		if writers[e.Writer] == nil {
			writers[e.Writer] = d.client(kgo.TransactionalID(fmt.Sprint(name, "-restorer-", number, "-", e.Writer)))
			defer writers[e.Writer].Close()
		}
		writer := writers[e.Writer]
		if !open[e.Writer] {
			d.must(writer.BeginTransaction())
		}
		if open[e.Writer] = e.Marker == ""; open[e.Writer] {
			record := &kgo.Record{Topic: name, Partition: number, Timestamp: time.UnixMilli(e.Millis), Key: e.Key, Value: e.Value, Headers: e.Headers}
			d.must(writer.ProduceSync(ctx, record).FirstErr())
			continue
		}
		d.must(writer.EndTransaction(ctx, e.Marker == commitMarker))
		// A real broker writes the marker after it has answered.
		d.await("a marker in "+name, func() bool {
			ends, err := d.admin.ListEndOffsets(ctx, name)
			return err == nil && ends[name][number].Offset > int64(offset)
		})
	}
	var start kadm.Offsets
	start.AddOffset(name, number, log.Start, -1)
	d.await("the head of "+name+" to go", func() bool {
		deleted, err := d.admin.DeleteRecords(ctx, start)
		if err = errors.Join(err, deleted.Error()); !kerr.IsRetriable(err) {
			d.must(err)
		}
		return err == nil
	})
}

// trimmedHead returns stand-ins for the entries before a log's start. They begin the transactions of which only the marker is left.
func trimmedHead(log partition) []entry {
	head, seen := make([]entry, log.Start), map[int]bool{}
	for i := range head {
		head[i] = entry{Millis: timeOf(0).UnixMilli(), Value: []byte("trimmed")}
	}
	last := len(head) - 1
	for _, e := range log.Entries {
		if e.Marker != "" && !seen[e.Writer] {
			head[last].Writer = e.Writer
			last--
		}
		seen[e.Writer] = true
	}
	return head
}
