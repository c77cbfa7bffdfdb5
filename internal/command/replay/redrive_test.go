package replay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/command/replay"
	"streamer/internal/engine/ledger"
	"streamer/test/enginetest"
)

// facts looks a product up on one branch. Behind it are a table of each kind, and state across the exchange.
const facts = `
commit_every: 100ms
commit_rows: 40
steps:
  - {name: orders, source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}}
  - {name: raw, target: {table: raw}}
  - name: product
    from: orders
    lookup: {table: products, match: {product: id % 10}, ports: [label], on_miss: error}
  - {name: facts, target: {table: facts}}
  - {name: bucketed, from: product, expression: {ports: {bucket: id % 3}}}
  - {name: newest, target: {table: newest, key: [bucket]}}
  - {name: summed, from: bucketed, aggregator: {group_by: [label], ports: {total: SUM(id)}}}
  - {name: totals, target: {table: totals}}
`

const orderCount = 600

// missingProducts returns a feed whose products 5 to 9 are missing.
func missingProducts(t *testing.T) feed {
	f := newFeed(t, facts)
	f.Query("CREATE TABLE products (product Int64, label String) ENGINE = MergeTree ORDER BY product")
	addProducts(f, 0, 5)
	var records []*kgo.Record
	for id := range orderCount {
		records = append(records, &kgo.Record{Partition: int32(id % 2), Value: fmt.Appendf(nil, `{"id":%d}`, id), Timestamp: timeOf(id)})
	}
	f.Topic("orders", 2).SendRecords(records...)
	return f
}

func addProducts(f feed, first, end int) {
	f.Query(fmt.Sprintf("INSERT INTO products SELECT number, toString(number) FROM numbers(%d, %d)", first, end-first))
}

// expectFacts compares the results with batch SQL over the orders whose product is below a number.
func expectFacts(f feed, products int) {
	f.T.Helper()
	rows := fmt.Sprintf("(SELECT toInt64(number) AS id, toString(id %% 10) AS label FROM numbers(%d) WHERE id %% 10 < %d)", orderCount, products)
	f.same("SELECT id FROM raw", fmt.Sprintf("SELECT toInt64(number) FROM numbers(%d)", orderCount))
	f.same("SELECT id, label FROM facts", "SELECT * FROM "+rows)
	f.same("SELECT id FROM newest", "SELECT max(id) FROM "+rows+" GROUP BY id % 3")
	f.same("SELECT label, total FROM totals", "SELECT label, sum(id) FROM "+rows+" GROUP BY label")
	var letters []string
	for id := range orderCount {
		if id%10 >= products {
			letters = append(letters, fmt.Sprintf(`product {"id":%d}`, id))
		}
	}
	f.expectLetters(letters...)
}

func (f feed) redrive(filter ledger.Filter, rows, failedAgain int64) replay.Redriven {
	f.T.Helper()
	t, services := f.Open()
	done, err := replay.Redrive(f.context(), t, services, filter, f.options())
	if f.Must(err); done.Rows != rows || done.FailedAgain != failedAgain {
		f.T.Errorf("the redrive gave %+v, want %d rows and %d failed again", done, rows, failedAgain)
	}
	return done
}

func TestRedriveLandsOnce(t *testing.T) {
	t.Parallel()
	for name, live := range map[string]bool{"feed stopped": false, "feed live": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := missingProducts(t)
			if f.Run(); live {
				running := f.Start(quick)
				f.Await("the feed", func() bool { return len(running.Latest().Shards) == 2 })
			}
			expectFacts(f, 5)
			addProducts(f, 5, 8)
			f.redrive(ledger.Filter{}, 300, 120)
			expectFacts(f, 8)
			f.redrive(ledger.Filter{}, 120, 120)
			expectFacts(f, 8)
			if records := len(f.DeadLetters()); records != 120 {
				t.Errorf("the topic holds %d dead letters, want 120", records)
			}
			addProducts(f, 8, 10)
			f.redrive(ledger.Filter{}, 120, 0)
			f.redrive(ledger.Filter{}, 0, 0)
			expectFacts(f, 10)
		})
	}
}

// A redrive does not read its letters again to count and trim them, but must notice if the topic no longer has them.
func TestRedriveNoticesDeletedLetters(t *testing.T) {
	t.Parallel()
	const steps = "  - {name: test, filter: \"IIF(id < %d, ERROR('no'), TRUE)\"}\n  - {name: t, target: {table: t}}\n"
	f := newFeed(t, eventSource+fmt.Sprintf(steps, 5))
	sendEvents(f.Topic("events", 1), 0, 6)
	f.Run()
	f.Edit(eventSource + fmt.Sprintf(steps, 0))
	options, third := f.options(), f.DeadLetters()[2]
	options.Engine.Reached = func(point string) {
		if point == "asked" {
			_, err := f.Admin().DeleteRecords(t.Context(), kadm.Offsets{third.Topic: {third.Partition: {At: third.Offset}}})
			f.Must(err)
		}
	}
	loaded, services := f.Open()
	if done, err := replay.Redrive(f.context(), loaded, services, ledger.Filter{}, options); err != nil || done.Rows != 3 {
		t.Errorf("the redrive gave %+v and %v, want 3 rows", done, err)
	}
	f.Expect("SELECT id FROM t ORDER BY id", "2\n3\n4\n5")
	starts, err := f.Admin().ListStartOffsets(t.Context(), third.Topic)
	if start, _ := starts.Lookup(third.Topic, third.Partition); err != nil || start.Offset < third.Offset+3 {
		t.Errorf("the topic starts at %d, so it still has settled letters; error %v", start.Offset, err)
	}
}

func TestRedriveIsKilled(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for point, nth := range map[string]int64{"asked": 1, "produced": 5, "inserted": 3, "redriven": 1} {
		tests[point] = func(t *testing.T) {
			f := missingProducts(t)
			f.Run()
			addProducts(f, 5, 9)
			f.kill(point, nth, "redrive")
			f.do("redrive")
			expectFacts(f, 9)
		}
	}
	enginetest.Together(t, tests)
}

// choosy has a source and two branches that fail. Each is mended by an edit.
func choosy(amount, left, right string) string {
	return fmt.Sprintf(`
commit_every: 100ms
dead_letters: ${NAME}-failed
steps:
  - {name: orders, source: {topic: "${NAME}-orders", format: json, ports: {id: bigint, amount: %s}}}
  - name: left
    expression: {ports: {checked: "IIF(%s, ERROR('left'), kafka.offset)"}}
  - {name: lefts, target: {table: lefts, key: [id]}}
  - name: right
    from: orders
    expression: {ports: {checked: "IIF(%s, ERROR('right'), 1)"}}
  - {name: rights, target: {table: rights}}
`, amount, left, right)
}

func TestRedriveByFilter(t *testing.T) {
	t.Parallel()
	f := newFeed(t, choosy("integer", "amount < 3", "id = 2"))
	orders := f.Topic("orders", 1)
	one, two, large := `{"id":1,"amount":1}`, `{"id":2,"amount":2}`, `{"id":3,"amount":5000000000}`
	orders.Send(one, two, large, `{"id":1,"amount":7}`, "broken")
	f.Run()
	all := []string{"left " + one, "left " + two, "right " + two, "orders " + large, "orders broken"}
	f.expectLetters(all...)

	f.Edit(strings.NewReplacer("table: lefts", "table: other", "table: rights", "table: another").Replace(choosy("date", "id < 0", "id < 0")))
	if done := f.redrive(ledger.Filter{Step: "left"}, 0, 0); len(done.Unfit) != 1 ||
		!strings.Contains(done.Unfit[0].Reason, `port "amount" was integer, and is now date`) {
		t.Errorf("got %+v", done)
	}

	f.Edit(choosy("bigint", "id < 0", "id < 0"))
	orders.Send(`{"id":9,"amount":9}`) // a redrive does not read this
	f.redrive(ledger.Filter{From: time.Now().Add(time.Hour)}, 0, 0)
	f.redrive(ledger.Filter{Step: "right"}, 1, 0)
	f.expectLetters(all[0], all[1], all[3], all[4])
	f.redrive(ledger.Filter{Code: "error"}, 2, 0)
	f.expectLetters(all[3:]...)
	f.redrive(ledger.Filter{}, 2, 1)
	f.expectLetters(all[4])
	f.Expect("SELECT id, amount, checked FROM lefts ORDER BY id", "1\t7\t3\n2\t2\t1\n3\t5000000000\t2")
	f.Expect("SELECT id, amount FROM rights ORDER BY ALL", "1\t1\n1\t7\n2\t2\n3\t5000000000")
}

func TestRedriveLeavesWhatAStepMadeItself(t *testing.T) {
	t.Parallel()
	const steps = `
  - name: summed
    aggregator: {group_by: [id], ports: {at: "IIF(id = %d, ERROR('result'), MAX(IIF(id = %d, ERROR('input'), at)))"}}
  - {name: totals, target: {table: totals}}
`
	f := newFeed(t, eventSource+fmt.Sprintf(steps, 1, 2))
	sendEvents(f.Topic("events", 1), 0, 4)
	f.Run()
	before := f.letters()
	if done := f.redrive(ledger.Filter{}, 1, 1); len(done.Unfit) != 1 || !strings.Contains(done.Unfit[0].Reason, "made or kept itself") {
		t.Errorf("got %+v", done)
	}
	f.expectLetters(before...)
}

func TestRedriveNeedsTheFeedToRunTheFile(t *testing.T) {
	t.Parallel()
	const steps = "  - {name: first, filter: \"IIF(id = %d, ERROR('first'), TRUE)\"}\n" +
		"  - {name: second, on_error: fail, filter: \"IIF(id = %d, ERROR('second'), TRUE)\"}\n  - {name: t, target: {table: t}}\n"
	f := newFeed(t, eventSource+fmt.Sprintf(steps, 1, 1))
	events := f.Topic("events", 1)
	sendEvents(events, 0, 3)
	running := f.Start(quick)
	f.AwaitRows("t", "SELECT count() FROM t", "2")
	f.Edit(eventSource + fmt.Sprintf(steps, -1, 1))
	f.refused("restart it", "redrive")
	_, err := running.Stop()
	f.Must(err)

	// A redriven row that stops the run stays a dead letter, and does not stop the feed as well.
	if err := f.try(f.options(), "redrive"); err == nil || !strings.Contains(err.Error(), "on_error is fail") {
		t.Errorf("the redrive gave %v", err)
	}
	sendEvents(events, 3, 4)
	f.Run()
	f.expectLetters("first " + event(1))
	f.Expect("SELECT count() FROM t", "3")
}

// The facts wait in a queue for a dimension that the same topology fills, and are redriven once it has their member.
func TestRedriveBehindOwnDimension(t *testing.T) {
	t.Parallel()
	f := newFeed(t, eventSource+`
  - {name: member, lookup: {table: members, match: {id: id}, ports: [sk], on_miss: error, wait: 1s}}
  - {name: facts, target: {table: facts}}
  - {name: changes, source: {topic: "${NAME}-members", format: json, ports: {id: bigint not null}}}
  - {name: members, dimension: {table: members, key: [id], surrogate: sk}}
`)
	sendEvents(f.Topic("events", 2), 0, 10)
	members := f.Topic("members", 1)
	members.Send(`{"id":-1}`)
	f.Run()
	members.Send(enginetest.Numbered(`{"id":%d}`, 0, 8)...)
	f.Run()
	f.redrive(ledger.Filter{}, 10, 2)
	f.same("SELECT id, sk FROM facts", "SELECT id, sk FROM members WHERE id >= 0")
	f.do("rebuild")
	f.same("SELECT id, sk FROM facts", "SELECT toInt64(number), toInt64(number + 2) FROM numbers(8)")
	f.expectLetters("member "+event(8), "member "+event(9))
}

func TestLettersOfRelinkedStepsAreNotRedriven(t *testing.T) {
	t.Parallel()
	const source = `steps:
  - {name: orders, source: {topic: "${NAME}-orders", format: json, ports: {id: bigint}}}
`
	const scale, mended = "  - {name: scale, expression: {ports: {id: id * 100}}}\n", "  - {name: test, filter: id > 0}\n"
	const target = "  - {name: facts, target: {table: facts}}\n"
	f := newFeed(t, source+scale+`  - {name: test, filter: "IIF(id = 100, ERROR('no'), TRUE)"}`+"\n"+target)
	f.Topic("orders", 1).Send(`{"id":1}`, `{"id":2}`)
	f.Run()
	f.Edit(source + mended + scale + target)
	for range 2 {
		if done := f.redrive(ledger.Filter{}, 0, 0); len(done.Unfit) != 1 || !strings.Contains(done.Unfit[0].Reason, "linked anew") {
			t.Errorf("got %+v", done)
		}
		f.Run()
	}
	f.Expect("SELECT id FROM facts", "200")
}
