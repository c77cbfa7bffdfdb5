package engine_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/test/enginetest"
	"streamer/test/testenv/services"
)

const countIDs = "SELECT count(), uniqExact(id) FROM all_orders"

func TestTopicThatWasMadeAnew(t *testing.T) {
	t.Parallel()
	for name, records := range map[string]int{"longer": 150, "as long": 100, "shorter": 30} {
		t.Run(name, func(t *testing.T) {
			f := enginetest.New(t, factsOnly)
			f.Topic("orders", 2).Send(idRecords(0, 100)...)
			f.Run()
			f.DeleteTopics("-orders")
			f.Topic("orders", 2).Send(idRecords(100, 100+records)...)
			f.Refuses("made anew", "--accept-loss")
			f.RunWith(engine.Options{AcceptLoss: true})
			f.Run()
			f.Expect(countIDs, fmt.Sprintf("%d\t%[1]d", 100+records))
		})
	}
}

// The embedded broker cannot cut a log, so a topic is made again with its first records, and answers with its old id.
func TestLogThatWasCutShortAndHasGrownAgain(t *testing.T) {
	f, broker, topic := onOwnBroker(t, factsOnly, 1)
	send := func(topic *enginetest.Topic, first, end int) {
		for id := first; id < end; id++ {
			topic.SendRecords(&kgo.Record{Value: fmt.Appendf(nil, `{"id":%d}`, id), Timestamp: time.UnixMilli(1_700_000_000_000 + int64(id))})
		}
	}
	send(topic, 0, 20)
	f.Run()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic.Name}}
	before, err := request.RequestWith(t.Context(), f.Client())
	f.Must(err)
	f.DeleteTopics("-orders")
	topic = f.Topic("orders", 1)
	send(topic, 0, 15)
	send(topic, 20, 40)
	intercept(broker, kmsg.Metadata, func(r *kmsg.MetadataRequest) kmsg.Response {
		if r.Version != 10 {
			return nil
		}
		before.Version = r.Version
		return before
	})
	f.Refuses("cut short", "--accept-loss")
	f.RunWith(engine.Options{AcceptLoss: true})
	f.Expect(countIDs, "40\t40")
}

func TestBrokerWithNoTopicIDs(t *testing.T) {
	old := kversion.Stable()
	old.SetMaxKeyVersion(3, 9)
	f, _, topic := onOwnBroker(t, factsOnly, 1, kfake.MaxVersions(old))
	topic.Send(idRecords(0, 100)...)
	f.Run()
	if id := checkpoints(f)[0].Sources[0].TopicID; id != "" {
		t.Fatalf("the broker gave the id %s", id)
	}
	f.DeleteTopics("-orders")
	f.Topic("orders", 1).Send(idRecords(100, 250)...)
	f.Refuses("made anew")
}

func TestTopicThatIsMadeAnewWhileTheFeedIsFrozen(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsOnly)
	f.Topic("orders", 1).Send(idRecords(0, 100)...)
	frozen := f.Spawn(enginetest.Child{})
	f.AwaitRows("all_orders", countIDs, "100\t100")
	frozen.Signal(syscall.SIGSTOP)
	time.Sleep(time.Second) // its last fetch comes back empty
	f.DeleteTopics("-orders")
	f.Topic("orders", 1).Send(idRecords(100, 250)...)
	frozen.Signal(syscall.SIGCONT)
	frozen.WaitFailed()
	f.Expect(countIDs, "100\t100")
}

const keyedOrders = `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, key: [id], ports: {id: bigint not null, version: string}}
  - name: all_orders
    target: {table: all_orders}
`

func TestNewTopicWithOlderTimestampsWins(t *testing.T) {
	t.Parallel()
	for _, reset := range []bool{false, true} {
		f := enginetest.New(t, keyedOrders)
		fill := func(version string, partitions int, age time.Duration) {
			var records []*kgo.Record
			for id := range 100 {
				value := fmt.Appendf(nil, `{"id":%d,"version":%q}`, id, version)
				records = append(records, &kgo.Record{Partition: int32(id % partitions), Value: value, Timestamp: time.Now().Add(-age)})
			}
			f.Topic("orders", partitions).SendRecords(records...)
		}
		fill("old", 2, 0)
		f.Run()
		f.DeleteTopics("-orders")
		fill("new", 3, time.Hour)
		if reset {
			f.Must(f.Reset(deployment.ResetOptions{}))
			f.Refuses("table all_orders has 100 rows", "made anew", "--rebuild")
			continue
		}
		f.RunWith(engine.Options{AcceptLoss: true})
		f.Expect("SELECT version, count() FROM all_orders GROUP BY 1", "new\t100")
	}
}

func TestLostPartsOfADeployment(t *testing.T) {
	t.Parallel()
	emptied := func(suffix string) func(*enginetest.Feed) {
		return func(f *enginetest.Feed) { f.DeleteRecords(suffix, 0, -1) }
	}
	deleted := func(suffixes ...string) func(*enginetest.Feed) {
		return func(f *enginetest.Feed) { f.DeleteTopics(suffixes...) }
	}
	for name, c := range map[string]struct {
		accident func(*enginetest.Feed)
		want     string
	}{
		"checkpoints":           {deleted(".checkpoints"), ".checkpoints was deleted"},
		"a shard's checkpoints": {emptied(".checkpoints"), ".checkpoints was deleted or emptied"},
		"all but the ledger":    {deleted(".checkpoints", ".outbox", ".state", ".exchange"), ".checkpoints was deleted"},
		"everything":            {deleted(".checkpoints", ".outbox", ".state", ".exchange", ".ledger"), "table all_orders has 100 rows"},
		"the ledger":            {deleted(".ledger"), ".ledger was deleted"},
		"the exchange":          {deleted(".exchange"), ".exchange was deleted"},
		"the state's head":      {func(f *enginetest.Feed) { f.DeleteRecords(".state", 0, 1) }, ".state does not hold"},
		"more partitions": {func(f *enginetest.Feed) {
			_, err := f.Admin().UpdatePartitions(f.T.Context(), 3, f.Name+".checkpoints")
			f.Must(err)
			f.Await("the partition", func() bool { return len(checkpoints(f)) == 3 })
		}, "has 3 partitions"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := enginetest.New(t, deduplicated)
			topic := f.Topic("orders", 2)
			for first := 0; first < 100; first += 50 {
				topic.Send(idRecords(first, first+50)...)
				f.Run()
			}
			c.accident(f)
			f.Refuses(c.want, "--rebuild")
			if topology, connected := f.Open(); strings.Contains(c.want, "was deleted") {
				deployed, err := deployment.Find(t.Context(), connected.Kafka, f.Name)
				f.Must(err)
				if status, err := deployed.Status(t.Context(), topology.Path); !strings.Contains(status.Damage, c.want) {
					t.Errorf("status gave %q, %v", status.Damage, err)
				}
			}
			f.Expect(countIDs, "100\t100")
		})
	}
}

func TestOutboxMayBeLostOnlyOnceItIsDelivered(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "commit_rows: 10"+factsOnly)
	topic := f.Topic("orders", 1)
	topic.Send(idRecords(0, 30)...)
	f.Run()
	f.DeleteTopics(".outbox")
	topic.Send(idRecords(30, 200)...)
	f.Spawn(enginetest.Child{Point: "inserting", Nth: 1, Signal: syscall.SIGKILL}).WaitKilled()
	f.Run()
	f.Expect(countIDs, "200\t200")

	topic.Send(idRecords(200, 400)...)
	f.Spawn(enginetest.Child{Point: "inserting", Nth: 1, Signal: syscall.SIGKILL}).WaitKilled()
	f.DeleteRecords(".outbox", 0, checkpoints(f)[0].Outbox["clickhouse"].Offset+2)
	f.Refuses(".outbox does not hold", "--rebuild")
}

func TestInternalTopicsMustKeepTheirRecords(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsAndCount)
	f.Topic("orders", 1).Send(idRecords(0, 1)...)
	for suffix, setting := range map[string][2]string{".state": {"retention.ms", "604800000"}, ".outbox": {"cleanup.policy", "compact"}} {
		_, err := f.Admin().CreateTopic(t.Context(), 1, -1, map[string]*string{setting[0]: &setting[1]}, f.Name+suffix)
		f.Must(err)
	}
	f.Refuses(".state has retention.ms=604800000", ".outbox has cleanup.policy=compact", "--add-config")
	f.Expect("SHOW TABLES", "")
	for _, suffix := range []string{".state", ".outbox"} {
		_, err := f.Admin().AlterTopicConfigs(t.Context(),
			[]kadm.AlterConfig{{Name: "retention.ms", Value: new("-1")}, {Name: "cleanup.policy", Value: new("delete")}}, f.Name+suffix)
		f.Must(err)
	}
	f.Await("the run to be let in", func() bool { _, err := f.Try(); return err == nil })
	f.Expect("SELECT n FROM total", "1")
}

func TestFeedOfAnotherWarehouseIsNotReset(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsOnly)
	f.Topic("orders", 1).Send(idRecords(0, 10)...)
	f.Run()
	f.Env["STREAMER_CLICKHOUSE"] = services.ClickHouse(t)
	if _, err := f.Try(); err == nil || strings.Contains(err.Error(), "streamer reset") {
		t.Errorf("the run gave %v", err)
	}
	f.IsRefusal(f.Reset(deployment.ResetOptions{Force: true}), "another ClickHouse database")
	f.Must(f.Reset(deployment.ResetOptions{Moved: true}))
	f.Env["STREAMER_CLICKHOUSE"] = f.Database
	f.Refuses("table all_orders has 10 rows")
}

func TestFirstRunFindsItsRecordsInTheTable(t *testing.T) {
	t.Parallel()
	const usersTable = "CREATE TABLE all_orders (id Int64) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100"
	for _, table := range []string{"SELECT 1", usersTable} {
		f := enginetest.New(t, factsOnly)
		if f.Query(table); table == usersTable {
			f.Query("INSERT INTO all_orders VALUES (-1)") // history of its own is no reason to refuse
		}
		topic := f.Topic("orders", 2)
		topic.Send(idRecords(0, 10)...)
		f.Run()
		f.WriteFile("topology.yaml", "name: ${NAME}-renamed"+factsOnly)
		f.Refuses("table all_orders has", "a second time", "--accept-table all_orders")
		f.WriteFile("topology.yaml", "name: ${NAME}-later"+strings.Replace(factsOnly, "format: json", "format: json, start: latest", 1))
		f.Refuses("the same records from both")

		f.Edit(factsOnly)
		f.Must(f.Reset(deployment.ResetOptions{}))
		f.Refuses("table all_orders has", "a second time")
		f.Query("TRUNCATE TABLE all_orders")
		f.Run()
		f.Expect(countIDs, "10\t10")
	}
}

func TestResetKeepsStateThatCannotBeMadeAgain(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsAndCount)
	f.Topic("orders", 1).Send(idRecords(0, 100)...)
	f.Run()
	f.DeleteRecords("-orders", 0, 60)
	f.IsRefusal(f.Reset(deployment.ResetOptions{}), "step counting was made from 100 rows", "offsets 0-59", "--force")
	f.Must(f.Reset(deployment.ResetOptions{Force: true}))
	f.Query("TRUNCATE TABLE all_orders")
	f.Refuses("table total has 1 rows", "partial results")
	f.Expect("SELECT n FROM total", "100")
}

func TestOldEndOffsetIsAskedForAgain(t *testing.T) {
	for _, suffix := range []string{"-orders", ".exchange"} {
		t.Run(suffix, func(t *testing.T) {
			f, broker, topic := onOwnBroker(t, deduplicated, 2)
			topic.Send(idRecords(0, 100)...)
			f.Run()
			topic.Send(idRecords(100, 110)...)
			asked := understateEnd(broker, f.Name+suffix, 4)
			f.Start(engine.Options{AcceptLoss: true})
			f.AwaitRows("all_orders", countIDs, "110\t110")
			if read := asked(); read <= 4 {
				t.Errorf("the end was asked for %d times", read)
			}
			for _, c := range checkpoints(f) {
				if read := c.Counts["orders"]["in"]; read > 55 {
					t.Errorf("a shard has read %d records", read)
				}
			}
		})
	}
}

func TestCopyOfATopicIsNotReadAgain(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsOnly)
	for _, name := range []string{"orders", "copy"} {
		topic := f.Topic(name, 1)
		for id, value := range idRecords(0, 3) {
			topic.SendRecords(&kgo.Record{Value: []byte(value), Timestamp: time.UnixMilli(1_700_000_000_000 + int64(id))})
		}
	}
	f.Topic("other", 1).Send(idRecords(3, 7)...)
	f.Run()
	f.Edit(strings.Replace(factsOnly, "-orders", "-copy", 1))
	f.Refuses("is a copy of", "--rebuild")
	f.Edit(strings.Replace(factsOnly, "-orders", "-other", 1))
	f.Run()
	f.Expect(countIDs, "7\t7")
}

func TestTotalsOfAnotherTopicReplaceNone(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsAndCount)
	f.Topic("orders", 1).Send(idRecords(0, 3)...)
	f.Topic("other", 1).Send(idRecords(3, 4)...)
	f.Run()
	f.Must(f.Reset(deployment.ResetOptions{}))
	f.Edit(strings.Replace(factsAndCount, "-orders", "-other", 1))
	f.Refuses("from other topics", "--accept-table total")
	f.Expect("SELECT n FROM total", "3")
}
