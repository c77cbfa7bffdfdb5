package accidents

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamer/test/testenv/services"
)

// patience bounds every wait, so that a hang fails its own sequence.
const patience = 2 * time.Minute

// site is one sequence's part of the services: a folder, a database, and the topics that begin with a prefix.
type site struct {
	t                      *testing.T
	program, dir, database string
	prefix, topic          string
	partitions             int
	kafka                  *kgo.Client
	diary                  strings.Builder
}

func newSite(t *testing.T, program string) *site {
	name := services.Name(t)
	s := &site{t: t, program: program, dir: t.TempDir(), database: services.ClickHouse(t), prefix: "feed" + name[strings.LastIndex(name, "_"):]}
	s.topic = s.prefix + "-events"
	s.createAnchor()
	s.connect()
	return s
}

// connect makes a new client, which knows nothing of a topic that has been deleted.
func (s *site) connect() {
	client, err := kgo.NewClient(kgo.SeedBrokers(services.Kafka(s.t)), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond))
	s.must(err)
	s.kafka = client
	s.t.Cleanup(client.Close)
}

// clear removes the topics, so that thousands of sequences do not slow the broker down.
func (s *site) clear() {
	_, err := kadm.NewClient(s.kafka).DeleteTopics(s.t.Context(), s.topicsOf(s.prefix)...)
	s.must(err)
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) note(format string, args ...any) {
	s.diary.WriteString(strings.ReplaceAll(fmt.Sprintf(format, args...), s.prefix, "NAME") + "\n")
}

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (s *site) write(name, text string) {
	s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s *site) createSource(partitions int) {
	if s.partitions != 0 {
		s.connect()
	}
	s.partitions = partitions
	_, err := kadm.NewClient(s.kafka).CreateTopic(s.t.Context(), int32(partitions), -1, nil, s.topic)
	s.must(err)
	s.note("kafka-topics --create --topic %s --partitions %d", s.topic, partitions)
}

// send writes values to each partition in turn, and returns their offsets.
func (s *site) send(values []string) (offsets []int64) {
	var records []*kgo.Record
	for i, value := range values {
		records = append(records, &kgo.Record{Topic: s.topic, Partition: int32(i % s.partitions), Value: []byte(value)})
	}
	s.must(s.kafka.ProduceSync(s.t.Context(), records...).FirstErr())
	for _, r := range records {
		offsets = append(offsets, r.Offset)
	}
	return offsets
}

func (s *site) topicsOf(prefix string) (names []string) {
	all, err := kmsg.NewPtrMetadataRequest().RequestWith(s.t.Context(), s.kafka) // kadm would answer from its cache
	s.must(err)
	for _, topic := range all.Topics {
		if strings.HasPrefix(*topic.Topic, prefix) {
			names = append(names, *topic.Topic)
		}
	}
	slices.Sort(names)
	return names
}

func (s *site) deleteTopic(name string) {
	_, err := kadm.NewClient(s.kafka).DeleteTopic(s.t.Context(), name)
	s.must(err)
	s.await(name+" to go", func() bool { return !slices.Contains(s.topicsOf(name), name) })
	s.note("kafka-topics --delete --topic %s", name)
}

func (s *site) ends(name string) []int64 {
	listed, err := kadm.NewClient(s.kafka).ListEndOffsets(s.t.Context(), name)
	s.must(errors.Join(err, listed.Error()))
	ends := make([]int64, len(listed[name]))
	listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
	return ends
}

func (s *site) deleteRecords(name string, before []int64) {
	var offsets kadm.Offsets
	for partition, offset := range before {
		offsets.AddOffset(name, int32(partition), offset, -1)
	}
	deleted, err := kadm.NewClient(s.kafka).DeleteRecords(s.t.Context(), offsets)
	s.must(errors.Join(err, deleted.Error()))
	s.note("kafka-delete-records --topic %s --before %v", name, before)
}

// members counts the processes among which a feed's shards have been shared out.
func (s *site) members(name string) int {
	groups, err := kadm.NewClient(s.kafka).DescribeGroups(s.t.Context(), name)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		s.must(err)
	}
	if groups[name].State != "Stable" {
		return 0
	}
	return len(groups[name].Members)
}
