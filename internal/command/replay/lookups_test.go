package replay_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/engine/ledger"
)

func TestJobsSeeLookupTablesAsTheyAreNow(t *testing.T) {
	t.Parallel()
	f := newFeed(t, `
commit_every: 100ms
steps:
  - {name: orders, source: {topic: "${NAME}-orders", ports: {id: bigint not null}}}
  - {name: priced, lookup: {table: prices, match: {product: 1}, ports: [price], ttl: 1h}}
  - {name: inverse, expression: {ports: {each: TO_INTEGER(id / price)}}}
  - {name: facts, target: {table: facts}}`)
	f.Query("CREATE TABLE prices (product Int64, price Int64) ENGINE = ReplacingMergeTree ORDER BY product")
	f.Query("INSERT INTO prices VALUES (1, 1)")
	orders := f.Topic("orders", 1)
	orders.Send(`{"id":60}`)
	f.Start(quick)
	const all = "SELECT groupArray(each) FROM (SELECT each FROM facts ORDER BY id)"
	f.AwaitRows("facts", all, "[60]")

	f.Query("INSERT INTO prices VALUES (1, 2)")
	f.do("rebuild")
	orders.Send(`{"id":120}`)
	f.AwaitRows("facts", all, "[30,60]")

	f.Query("INSERT INTO prices VALUES (1, 3)")
	f.do("range", "earliest", "")
	orders.Send(`{"id":180}`)
	f.AwaitRows("facts", all, "[20,40,60]")
}

func TestRedriveSeesLookupTablesAsTheyAreNow(t *testing.T) {
	t.Parallel()
	f := newFeed(t, `
commit_every: 100ms
lookups:
  price: {args: {product: bigint}, table: prices, match: {product: product}, ports: [price], ttl: 1h}
steps:
  - {name: orders, source: {topic: "${NAME}-orders", ports: {id: bigint not null}}}
  - {name: inverse, expression: {ports: {each: "TO_INTEGER(id / :LKP.price(1))"}}}
  - {name: facts, target: {table: facts}}`)
	f.Query("CREATE TABLE prices (product Int64, price Int64) ENGINE = ReplacingMergeTree ORDER BY product")
	f.Query("INSERT INTO prices VALUES (1, 0)")
	f.Topic("orders", 1).Send(`{"id":60}`)
	running := f.Start(quick)
	f.Await("the dead letter", func() bool { return len(running.Latest().Shards) > 0 && len(f.DeadLetters()) == 1 })
	f.Query("INSERT INTO prices VALUES (1, 2)")
	f.redrive(ledger.Filter{}, 1, 0)
	f.Expect("SELECT each FROM facts", "30")
}

func TestLoadSeesLookupTablesAsTheyAreNow(t *testing.T) {
	t.Parallel()
	f := newFeed(t, `
steps:
  - {name: orders, source: {file: orders.csv, ports: {id: bigint}}}
  - {name: priced, lookup: {table: prices, match: {product: id}, ports: [price], ttl: 1h}}
  - {name: facts, target: {table: facts, mode: replace}}`)
	f.WriteFile("orders.csv", "id\n1\n")
	f.Query("CREATE TABLE prices (product Int64, price Int64) ENGINE = ReplacingMergeTree ORDER BY product")
	for _, price := range []string{"5", "6"} {
		f.Query("INSERT INTO prices VALUES (1, " + price + ")")
		f.Run()
		f.Expect("SELECT price FROM facts", price)
	}
}

func TestDimensionOfUntimedRecordsKeepsEveryVersion(t *testing.T) {
	t.Parallel()
	f := newFeed(t, `
steps:
  - {name: moves, source: {topic: "${NAME}-moves", ports: {k: bigint, city: string}}}
  - {name: dim, dimension: {table: dim, key: [k], history: [city]}}`)
	move := func(city string, second int) *kgo.Record {
		return &kgo.Record{Value: []byte(`{"k":1,"city":"` + city + `"}`), Timestamp: timeOf(second)}
	}
	f.Topic("moves", 1).SendRecords(move("a", 1), move("b", 2), move("c", 3))
	f.Run()
	const versions = "SELECT city, toSecond(valid_from) FROM dim ORDER BY version"
	f.Expect(versions, "a\t0\nb\t2\nc\t3")
	f.do("rebuild")
	f.Expect(versions, "a\t0\nb\t2\nc\t3")
}

func TestRebuildsLookupsReadTheRebuiltTables(t *testing.T) {
	t.Parallel()
	const steps = `
lookups:
  name_of: {args: {k: bigint}, query: "SELECT names.k AS k, name FROM names", match: {k: k}, ports: [name]}
steps:
  - {name: sales, source: {topic: "${NAME}-sales", ports: {k: bigint}}}
  - {name: named, lookup: {table: names, match: {k: k}, ports: [name], on_miss: error}}
  - {name: again, expression: {ports: {called: ":LKP.name_of(k)"}}}
  - {name: facts, target: {table: facts}}
  - {name: changes, source: {topic: "${NAME}-changes", ports: {k: bigint not null, name: string}}}
  - {name: spelt, expression: {ports: {name: %s(name)}}}
  - {name: names, target: {table: names, key: [k]}}`
	f := newFeed(t, `steps:
  - {name: changes, source: {topic: "${NAME}-changes", ports: {k: bigint not null, name: string}}}
  - {name: names, target: {table: names, key: [k]}}`)
	f.Topic("changes", 2).Send(`{"k":1,"name":"One"}`, `{"k":2,"name":"Two"}`)
	f.Topic("sales", 2).Send(`{"k":2}`, `{"k":1}`)
	f.Run()
	const all = "SELECT name, called FROM facts ORDER BY k"
	f.Edit(fmt.Sprintf(steps, "LOWER"))
	f.do("rebuild")
	f.Expect(all, "one\tone\ntwo\ttwo")
	f.Edit(fmt.Sprintf(steps, "UPPER"))
	f.do("rebuild")
	f.Expect(all, "ONE\tONE\nTWO\tTWO")
}

func TestRebuildReadsRebuiltTablesThroughViews(t *testing.T) {
	t.Parallel()
	const prices = `
steps:
  - {name: products, source: {topic: "${NAME}-products", key: [id], ports: {id: bigint not null}}}
  - {name: priced, expression: {ports: {price: id * %d}}}
  - {name: prices, target: {table: prices}}`
	const orders = `
  - {name: orders, source: {topic: "${NAME}-orders", ports: {id: bigint not null}}}
  - {name: found, lookup: {table: gross, match: {id: id}, ports: [cost]}}
  - {name: facts, target: {table: facts}}`
	f := newFeed(t, fmt.Sprintf(prices, 10))
	f.Topic("products", 1).Send(`{"id":1}`)
	f.Topic("orders", 1).Send(`{"id":1}`)
	f.Run()
	f.Query("CREATE VIEW net AS SELECT prices.id, price FROM prices")
	f.Query("CREATE VIEW gross AS SELECT id, price + 1 AS cost FROM net")
	f.Edit(fmt.Sprintf(prices, 10) + orders)
	f.Run()
	f.Expect("SELECT cost FROM facts", "11")
	f.Edit(fmt.Sprintf(prices, 20) + orders)
	f.do("rebuild")
	f.Expect("SELECT cost FROM facts", "21")
}
