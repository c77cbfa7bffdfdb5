package pinned

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	sourcePartitions = 2
	recordsPerRound  = 40
)

// The table produced has a copy of every source record, for the batch answers. It is recorded like any other.
const createProduced = "CREATE TABLE produced (topic String, n Int64, partition Int64, key String, value String) ENGINE = MergeTree ORDER BY n"

// Rounds end in the middle of windows and sessions.
func timeOf(n int) time.Time {
	return time.Date(2026, 1, 31, 23, 40, 0, 0, time.UTC).Add(time.Duration(n) * 17 * time.Second)
}

// generators make the nth record of each source topic. The number that they return picks its partition, and is its key.
var generators = map[string]func(n int, random *rand.Rand) (key int, value string){
	"events": func(n int, random *rand.Rand) (int, string) {
		shop := random.IntN(4)
		return shop, fmt.Sprintf(`{"id":%d,"shop":%d,"kind":"%c","amount":%d.25,"weight":%d.5,"at":%q}`,
			n, shop, 'A'+random.IntN(3), random.IntN(30), random.IntN(9), timeOf(n).Format(time.RFC3339))
	},
	"payments": func(n int, random *rand.Rand) (int, string) {
		return n, fmt.Sprintf(`{"payment":%d,"event":%d,"paid_at":%q}`, n, n+random.IntN(25)-12, timeOf(n).Format(time.RFC3339))
	},
	// A keyed topic with tombstones. Many keys have no record in the last round.
	"orders": func(n int, random *rand.Rand) (int, string) {
		order := random.IntN(40)
		if random.IntN(6) == 0 {
			return order, ""
		}
		return order, fmt.Sprintf(`{"order_id":%d,"region":%d,"total":%d}`, order, random.IntN(3), random.IntN(50)*1000+n)
	},
	// Revisions come out of order.
	"prices": func(n int, random *rand.Rand) (int, string) {
		item := random.IntN(12)
		return item, fmt.Sprintf(`{"item":%d,"revision":%d,"price":%d}`, item, random.IntN(100)*1000+n, n)
	},
	// In the last round, a third of the keys only get their first change again, and some others leave out a large value.
	"changes": func(n int, _ *rand.Rand) (int, string) {
		id, last := n%30, n >= 2*recordsPerRound
		if last && id%3 == 0 {
			n = id
		}
		op, note := "u", fmt.Sprint("note ", n)
		if last && id%6 == 2 {
			note = "__debezium_unavailable_value"
		}
		before, after := "null", fmt.Sprintf(`{"id":%d,"stock":%d,"note":%q}`, id, n, note)
		if n%4 == 1 {
			op, before, after = "d", fmt.Sprintf(`{"id":%d}`, id), "null"
		}
		return id, fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"connector":"postgresql","lsn":%d,"ts_ms":%d}}`,
			op, before, after, 1000+n, timeOf(n).UnixMilli())
	},
	// The kinds that events name come one by one, and the last only in the second round.
	"kinds": func(n int, _ *rand.Rand) (int, string) {
		kind := 'A' + n%2 + min(n/recordsPerRound, 1)
		return kind, fmt.Sprintf(`{"kind":"%c","label":"kind %[1]c"}`, kind)
	},
}

// sources returns the generators' names that the topology reads.
func (d *deployment) sources() (names []string) {
	topology := d.readFile(topologyFile)
	for name := range generators {
		if strings.Contains(topology, "${NAME}-"+name) {
			names = append(names, name)
		}
	}
	return names
}

// produceMore adds a round of records to each source.
func (d *deployment) produceMore() {
	d.t.Helper()
	for _, source := range d.sources() {
		first, err := strconv.Atoi(d.query("SELECT count() FROM produced WHERE topic = '" + source + "'"))
		d.must(err)
		var records []*kgo.Record
		var copies []byte
		for n := first; n < first+recordsPerRound; n++ {
			key, value := generators[source](n, rand.New(rand.NewPCG(uint64(n), uint64(len(source)))))
			record := &kgo.Record{
				Topic: d.name + "-" + source, Partition: int32(key % sourcePartitions), Key: []byte(strconv.Itoa(key)), Timestamp: timeOf(n),
			}
			if value != "" {
				record.Value = []byte(value)
			}
			row, err := json.Marshal([]any{source, n, record.Partition, string(record.Key), value})
			d.must(err)
			records, copies = append(records, record), append(copies, row...)
		}
		d.must(d.kafka.ProduceSync(d.t.Context(), records...).FirstErr())
		d.query("INSERT INTO produced FORMAT JSONCompactEachRow " + string(copies))
	}
}

// produceUnreadable puts a record that is no JSON in each partition of the events.
func (d *deployment) produceUnreadable() {
	d.t.Helper()
	for partition := range int32(sourcePartitions) {
		record := &kgo.Record{Topic: d.name + "-events", Partition: partition, Value: []byte("{"), Timestamp: timeOf(0)}
		d.must(d.kafka.ProduceSync(d.t.Context(), record).FirstErr())
	}
}

// expireSources removes the sources' records, as retention does.
func (d *deployment) expireSources() {
	d.t.Helper()
	for _, source := range d.sources() {
		ends, err := d.admin.ListEndOffsets(d.t.Context(), d.name+"-"+source)
		d.must(err)
		deleted, err := d.admin.DeleteRecords(d.t.Context(), ends.Offsets())
		d.must(err)
		d.must(deleted.Error())
	}
}
