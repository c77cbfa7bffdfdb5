package main

import (
	"path"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/test/testenv/services"
)

func TestMain(m *testing.M) { services.Main(m) }

func databaseAt(url string) clickHouse {
	server, database := path.Split(url)
	return clickHouse{Server: strings.TrimSuffix(server, "/"), Database: database}
}

func TestDiscardRunRemovesOnlyThatRun(t *testing.T) {
	db := databaseAt(services.ClickHouse(t))
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(services.Kafka(t)), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	own, input := "feed-"+db.Database+".outbox", services.Name(t)
	if created, err := admin.CreateTopics(t.Context(), 1, 1, nil, own, input); err != nil || created.Error() != nil {
		t.Fatal(err, created.Error())
	}
	awaitTopics := func(what string, holds func(kadm.TopicDetails) bool) {
		for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			if topics, err := admin.ListTopics(t.Context()); err == nil && holds(topics) {
				return
			}
		}
		t.Fatalf("never saw %s", what)
	}
	awaitTopics("both topics", func(topics kadm.TopicDetails) bool { return topics.Has(own) && topics.Has(input) })

	s := &stack{admin: admin, ClickHouse: clickHouse{Server: db.Server, Database: "default"}}
	if err := s.discardRun(t.Context(), db); err != nil {
		t.Fatal(err)
	}
	awaitTopics("the input alone", func(topics kadm.TopicDetails) bool { return !topics.Has(own) && topics.Has(input) })
	if services.Query(t, db.Server, "EXISTS DATABASE "+db.Database) != "0" {
		t.Error("the database is left")
	}
}

func TestCheckFindsWrongTables(t *testing.T) {
	t.Chdir("../..")
	url := services.ClickHouse(t)
	db := databaseAt(url)
	s := &stack{ClickHouse: clickHouse{Server: db.Server, Database: "default"}}
	if err := s.loadInput(t.Context(), 1000, nil); err != nil {
		t.Fatal(err)
	}
	feed, err := newTrial(t.Context(), s, workloads[0], 1000)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, rows string
		right      bool
	}{
		{"the answer", "SELECT * FROM answer", true},
		{"other column types", "SELECT * REPLACE (toNullable(city) AS city, toDecimal128(total, 4) AS total, toDateTime64(ordered_at, " +
			"6) AS ordered_at) FROM answer", true},
		{"a row lost", "SELECT * FROM answer LIMIT 1, 1000", false},
		{"a row doubled", "SELECT * FROM answer UNION ALL SELECT * FROM answer LIMIT 1", false},
		{"a value changed", "SELECT * REPLACE (total + (order_id < 10) AS total) FROM answer", false},
		{"NULL as empty text", "SELECT * REPLACE (ifNull(note, '') AS note) FROM answer", false},
	} {
		services.Query(t, url, "CREATE OR REPLACE TABLE feed ENGINE = Memory AS WITH answer AS ("+feedAnswer+") "+c.rows)
		if err := feed.check(t.Context(), db); (err == nil) != c.right {
			t.Errorf("%s: check gave %v", c.name, err)
		}
	}
}

func TestAgreeFindsWrongRows(t *testing.T) {
	db := databaseAt(services.ClickHouse(t))
	const want = "SELECT number, toString(number) FROM numbers(100)"
	for got, right := range map[string]bool{
		"SELECT toInt32(99 - number) AS n, toNullable(toString(n)) FROM numbers(100)": true,
		want + " LIMIT 99": false,
		"SELECT number, toString(99 - number) FROM numbers(100)":       false,
		"SELECT nullIf(number, 0), toString(number) FROM numbers(100)": false,
	} {
		if err := db.agree(t.Context(), got, want); (err == nil) != right {
			t.Errorf("%s: %v", got, err)
		}
	}
	if db.agree(t.Context(), want+" LIMIT 0", want+" LIMIT 0") == nil {
		t.Error("two empty results pass")
	}
}

func TestWarmUpEndsOnceTwoRunsAgree(t *testing.T) {
	for most, want := range map[int]int{0: 0, 3: 3, 9: 4} {
		times, runs := []time.Duration{300, 200, 180, 175, 175}, 0
		warm, err := warmUp(most, func() (time.Duration, error) {
			runs++
			return times[runs-1], nil
		})
		if err != nil || runs != want || warm != (want == 4) {
			t.Errorf("with at most %d it made %d runs, and gave %v, %v", most, runs, warm, err)
		}
	}
}
