package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/test/enginetest"
	"streamer/topology"
)

const (
	memberSteps = `
  - {name: changes, source: {topic: "${TOPICS}-changes", ports: {k: bigint not null, tier: bigint, at: timestamp}}}
  - {name: members, dimension: {table: members, key: [k], surrogate: sk, history: [tier], effective: at}}`
	saleSource = `
  - {name: sales, source: {topic: "${TOPICS}-sales", ports: {id: bigint not null, k: bigint, want: bigint, at: timestamp}}}`
	factSteps = `
  - {name: member, lookup: {table: members, match: {k: k}, as_of: at, ports: [sk, tier], on_miss: error}}
  - {name: facts, target: {table: facts}}`
	quickSteps = "commit_every: 100ms\nsteps:"

	starMembers = 12
)

// star produces, day by day, a new tier for each member and then a sale to each, which says what tier it must find.
type star struct {
	*enginetest.Feed
	changes, sales *enginetest.Topic
	days           int
}

func newStar(t *testing.T, yaml string) *star {
	f := enginetest.New(t, yaml)
	f.Env["TOPICS"] = f.Name
	return &star{Feed: f, changes: f.Topic("changes", 2), sales: f.Topic("sales", 3)}
}

func (s *star) produce(days int) {
	for range days {
		s.days++
		s.changes.Send(enginetest.Numbered(fmt.Sprintf(`{"k":%%d,"tier":%d,"at":"%d-01-01T00:00:00Z"}`, s.days, 2000+s.days), 0, starMembers)...)
		s.sell()
	}
}

func (s *star) sell() {
	s.sales.Send(enginetest.Numbered(fmt.Sprintf(`{"id":%d%%02[1]d,"k":%%[1]d,"want":%[1]d,"at":"%d-06-01T00:00:00Z"}`, s.days, 2000+s.days),
		0, starMembers)...)
}

func (s *star) expectRightFacts() {
	s.T.Helper()
	s.AwaitRows("facts", "SELECT count() FROM facts", fmt.Sprint(s.days*starMembers))
	s.Expect("SELECT countIf(f.tier != want OR m.tier != want OR m.k != f.k) FROM facts AS f LEFT JOIN members AS m USING sk", "0")
}

// beside returns another feed on the same database and topics.
func (s *star) beside(yaml string) *enginetest.Feed {
	other := enginetest.New(s.T, yaml)
	other.Env["TOPICS"], other.Env["STREAMER_CLICKHOUSE"], other.Database = s.Name, s.Env["STREAMER_CLICKHOUSE"], s.Database
	return other
}

func awaitWaiting(f *enginetest.Feed, parts ...string) {
	f.T.Helper()
	t, connected := f.Open()
	f.Await(fmt.Sprintf("status to say %q", parts), func() bool {
		d, err := deployment.Find(f.T.Context(), connected.Kafka, t.Name)
		f.Must(err)
		status, err := d.Status(f.T.Context(), t.Path)
		f.Must(err)
		var said string
		for _, shard := range status.Shards {
			said += shard.Waiting
		}
		for _, part := range parts {
			if !strings.Contains(said, part) {
				return false
			}
		}
		return true
	})
}

func TestFactsFindTheirVersionsOnAFirstRunAfterAStopAndLive(t *testing.T) {
	t.Parallel()
	s := newStar(t, quickSteps+saleSource+factSteps+memberSteps)
	s.produce(3)
	s.Run()
	s.Expect("SELECT count() FROM facts", fmt.Sprint(3*starMembers))
	s.produce(2)
	s.Start(engine.Options{})
	for range 4 {
		s.expectRightFacts()
		s.produce(2)
	}
	s.expectRightFacts()
}

func TestFactsFindTheirVersionsInAnotherProcess(t *testing.T) {
	t.Parallel()
	s := newStar(t, quickSteps+saleSource+"\n  - {name: once, deduplicate: {key: [id]}}"+factSteps+memberSteps)
	first, second := s.Start(engine.Options{Session: enginetest.Session}), s.Start(engine.Options{Session: enginetest.Session})
	s.Await("both to have shards", func() bool {
		a, b := len(first.Latest().Shards), len(second.Latest().Shards)
		return a > 0 && b > 0 && a+b == 3
	})
	for range 4 {
		s.produce(1)
		s.expectRightFacts()
	}
}

func TestFactsWaitInStateWhenTheirSourceFillsTheDimension(t *testing.T) {
	t.Parallel()
	s := newStar(t, quickSteps+saleSource+factSteps+`
  - {name: tiers, from: sales, expression: {ports: {tier: want}}, drop: [id, want]}
  - {name: members, dimension: {table: members, key: [k], surrogate: sk, history: [tier], effective: at}}`)
	s.produce(3)
	s.Run()
	s.Expect("SELECT count() FROM facts", fmt.Sprint(3*starMembers))
	s.Start(engine.Options{})
	s.produce(2)
	s.expectRightFacts()
}

func TestFactsWaitForAnotherFeed(t *testing.T) {
	t.Parallel()
	s := newStar(t, quickSteps+saleSource+factSteps)
	dimension := s.beside(quickSteps + memberSteps)
	s.produce(2)
	dimension.Run()
	s.Run() // a feed that has stopped at the end of its topic holds nothing up
	s.expectRightFacts()

	s.produce(2)
	_, err := s.Start(engine.Options{UntilEnd: true, Session: 6 * time.Second}).Wait()
	if err == nil || !strings.Contains(err.Error(), "stopped before the end, waiting for table members") {
		t.Fatalf("a run with an end gave %v", err)
	}
	s.Start(engine.Options{})
	awaitWaiting(s.Feed, "table members", "feed "+dimension.Name, "not running")
	s.Expect("SELECT count() FROM facts", fmt.Sprint(2*starMembers))
	live := dimension.Start(engine.Options{})
	s.expectRightFacts()
	s.produce(1)
	s.expectRightFacts()

	_, err = live.Stop()
	s.Must(err)
	s.changes.Send(`{"k":99,"tier":1,"at":"2001-01-01T00:00:00Z"}`)
	s.sell()
	s.Must(dimension.Reset(deployment.ResetOptions{}))
	s.AwaitRows("facts", "SELECT count() FROM facts", fmt.Sprint(6*starMembers))
}

func TestFeedsInACircleDoNotWait(t *testing.T) {
	t.Parallel()
	const steps = quickSteps + `
  - {name: in, source: {topic: "${TOPICS}-sales", ports: {id: bigint not null}}}
  - {name: seen, lookup: {table: %s, match: {id: id}, ports: {seen: id}}}
  - {name: out, target: {table: %s, key: [id], ports: [id]}}`
	s := newStar(t, quickSteps+`
  - {name: in, source: {topic: "${TOPICS}-sales", ports: {id: bigint not null}}}
  - {name: out, target: {table: a, key: [id]}}`)
	s.Run()
	other := s.beside(fmt.Sprintf(steps, "a", "b"))
	other.Run()
	s.Edit(fmt.Sprintf(steps, "b", "a"))
	s.produce(1)
	s.Run()
	s.Expect("SELECT count() FROM a", fmt.Sprint(starMembers))
}

func TestFactsWaitForChangesBehindAnOpenTransaction(t *testing.T) {
	t.Parallel()
	s := newStar(t, quickSteps+saleSource+factSteps+memberSteps)
	open := s.Client(kgo.TransactionalID(s.Name + "-open"))
	s.Must(open.BeginTransaction())
	s.Must(open.ProduceSync(t.Context(), &kgo.Record{Topic: s.changes.Name, Value: []byte(`{}`)}).FirstErr())
	s.produce(1)
	running := s.Start(engine.Options{UntilEnd: true})
	awaitWaiting(s.Feed, "transaction is still open at offset 0 of partition 0 of "+s.changes.Name)
	s.Must(open.EndTransaction(t.Context(), kgo.TryAbort))
	_, err := running.Wait()
	s.Must(err)
	s.expectRightFacts()
}

func TestLoadedFactsWaitForTheirDimensions(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps:
  - {name: sales, source: {file: sales.csv, ports: {k: bigint}}}
  - {name: named, lookup: {table: names, match: {k: k}, ports: [name], on_miss: error}}
  - {name: placed, lookup: {table: places, match: {k: k}, ports: [place], on_miss: error}}
  - {name: facts, target: {table: facts, mode: replace}}
  - {name: name_file, source: {file: names.csv, ports: {k: bigint not null, name: string}}}
  - {name: names, target: {table: names, key: [k], mode: replace}}
  - {name: place_topic, source: {topic: "${NAME}-places", ports: {k: bigint not null, place: string}}}
  - {name: places, target: {table: places, key: [k]}}`)
	places := f.Topic("places", 2)
	f.WriteFile("sales.csv", "k\n1\n")
	for _, value := range []string{"old", "new"} {
		f.WriteFile("names.csv", "k,name\n1,"+value+"\n")
		places.SendRecords(&kgo.Record{Partition: 1, Value: []byte(`{"k":1,"place":"` + value + `"}`)})
		f.Run()
		f.Expect("SELECT name, place FROM facts", value+"\t"+value)
	}
}

func TestCheckSaysWhichLookupsDoNotWait(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps:
  - {name: in, source: {topic: "${NAME}-in", ports: {k: bigint not null, at: timestamp}, event_time: at, lateness: 1m}}
  - {name: known, lookup: {table: seen, match: {k: k}, ports: {known: k}}}
  - {name: seen, target: {table: seen, ports: [k]}}
  - {name: sorted, from: in, sorter: {by: [at], window: {tumbling: 1m}}}
  - {name: ordered, target: {table: ordered}}
  - {name: early, from: in, lookup: {table: ordered, match: {k: k}, ports: {first: at}}}
  - {name: out, target: {table: out}}`)
	f.Query("CREATE TABLE seen (k Int64) ENGINE = MergeTree ORDER BY k SETTINGS non_replicated_deduplication_window = 10000")
	loaded, connected := f.Open()
	plan, err := loaded.Plan(t.Context(), topology.Catalog{Services: connected})
	f.Must(err)
	want := "step known does not wait for table seen, as step seen fills it from this step's rows\n" +
		"step early does not wait for table ordered, as step sorted keeps its rows back until the watermark has passed them"
	if got := strings.Join(plan.Notes, "\n"); got != want {
		t.Errorf("the notes are:\n%s\nwant:\n%s", got, want)
	}
}
