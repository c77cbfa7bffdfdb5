package batchanswer

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"streamer/internal/batch"
)

// input is the records of one source, partition after partition.
type input struct {
	step, topic, table string
	partitions         int
	columns            []column
	records            []record
	// early records are all produced before the first run.
	early bool
}

// record holds a value for each column, or nil. A tombstone has only the first.
type record struct {
	partition int
	tombstone bool
	values    []any
}

const sourcePorts = `{id: bigint not null, g: integer, s: string, v: bigint, d: "decimal(9,2)", x: double, at: timestamp}`

// source draws a topic. If disturb is set, it may move the records' times, which then need no watermark.
func (c *testCase) source(keyed bool, disturb func([]record)) relation {
	in := &input{topic: c.name("topic"), table: c.name("records"), partitions: pick(c, 1, 1, 2, 3, 5)}
	for i, k := range []kind{whole, whole, text, whole, decimal, double, instant} {
		in.columns = append(in.columns, column{[]string{"id", "g", "s", "v", "d", "x", "at"}[i], c.name("c"), k})
	}
	r := relation{columns: in.columns, changes: keyed, time: in.columns[6].sql,
		arrival: c.name("c"), cutsTies: true, serial: in.partitions == 1}
	r.keyedRecords, r.rows = r.changes, pick(c, 0, 3, 20, 40, 40, 60, 60, 100, 100, 150)
	disorder, lateness, key := pick(c, 0, 2, 5, 40), "none", ""
	if c.IntN(4) > 0 {
		lateness, r.revises = c.ticks(disorder).String(), r.changes
	}
	if c.drawRecords(in, r, disorder); disturb != nil {
		lateness = "none"
		disturb(in.records)
	}

	numbered := fmt.Sprintf("SELECT %s, place AS %s FROM %s", sqlList(in.columns), r.arrival, in.table)
	r.identity = []string{r.arrival}
	if r.changes {
		key, r.identity = "key: [id], ", []string{in.columns[0].sql}
		numbered += fmt.Sprintf(" QUALIFY place = max(place) OVER (PARTITION BY %s) AND NOT tombstone", in.columns[0].sql)
	}
	r.table = c.with("%s", numbered)
	r.step = c.step(nil, "source", fmt.Sprintf(`{topic: "${NAME}-%s", format: json, %sevent_time: at, lateness: %s, idle_after: 1h, ports: %s}`,
		in.topic, key, lateness, sourcePorts))
	in.step, c.inputs = r.step, append(c.inputs, in)
	c.offer(r)
	return r
}

// drawRecords keeps each row at most disorder ticks behind its partition's newest, and often exactly that far.
func (c *testCase) drawRecords(in *input, r relation, disorder int) {
	keys, spread, nulls := pick(c, 1, 4, 12, 30), pick(c, 2, 5, 12), pick(c, 3, 10, 1000)
	nullTimes := !r.changes && c.oneIn(4)
	number := func() int { return c.IntN(spread) - spread/3 }
	for partition := range in.partitions {
		clock, pace := c.IntN(10), pick(c, 1, 2, 2, 3, 6)
		var newest time.Duration
		for range c.IntN(2*r.rows/in.partitions + 1) {
			id := len(in.records)
			if r.changes {
				id = c.IntN(keys/in.partitions+1)*in.partitions + partition
			}
			clock += c.IntN(pace + 1)
			at := c.ticks(clock - pick(c, 0, disorder, c.IntN(disorder+1)))
			if clock%2 == 0 { // the last instant of a window
				at = max(at-time.Microsecond, newest-c.ticks(disorder))
			}
			newest = max(newest, at)
			values := []any{
				id, pick(c, 0, c.IntN(3), c.IntN(6)), pick(c, "a", "a", "b", "v", "", "a text that is longer than sixteen bytes"), number(),
				float64(number()) / 2, float64(number()) / 4, c.origin.Add(at).UTC(),
			}
			tombstone := r.changes && c.oneIn(5)
			for i := 1; i < len(values); i++ {
				if tombstone || c.oneIn(nulls) && (in.columns[i].kind != instant || nullTimes) {
					values[i] = nil
				}
			}
			in.records = append(in.records, record{partition, tombstone, values})
		}
	}
}

func toJSON(value any) []byte {
	encoded, _ := json.Marshal(value) // numbers, texts and times cannot fail
	return encoded
}

// clause gives ClickHouse the records.
func (in *input) clause() string {
	var lines strings.Builder
	for place, r := range in.records {
		fields := []any{place, r.partition, r.tombstone}
		for _, value := range r.values {
			if at, ok := value.(time.Time); ok {
				value = at.UnixMicro()
			}
			fields = append(fields, value)
		}
		fmt.Fprintf(&lines, "%s\n", toJSON(fields))
	}
	structure := list(in.columns, func(c column) string { return fmt.Sprintf("%s Nullable(%s)", c.sql, sqlTypes[c.kind]) })
	structure = "'place Nullable(Int64), part Int64, tombstone Bool, " + structure + "'"
	if len(in.records) == 0 {
		return fmt.Sprintf("%s AS (SELECT * FROM null(%s))", in.table, structure)
	}
	return fmt.Sprintf("%s AS (SELECT * FROM format(JSONCompactEachRow, %s, $$\n%s$$))", in.table, structure, &lines)
}

// batches gives a preview the records.
func (in *input) batches(ports batch.Schema) ([]*batch.Batch, error) {
	partitions := make([]*batch.Batch, in.partitions)
	for i := range partitions {
		partitions[i] = batch.New(ports)
	}
	zone := batch.NewZone(time.UTC)
	for _, r := range in.records {
		rows, change := partitions[r.partition], batch.Upsert
		if r.tombstone {
			change = batch.Delete
		}
		rows.Meta = append(rows.Meta, batch.Meta{Change: change})
		for i, port := range ports {
			if at := named(in.columns, port.Name); at < 0 || r.values[at] == nil {
				rows.Columns[i].AppendNull()
			} else if err := rows.Columns[i].AppendParsed([]byte(strings.Trim(string(toJSON(r.values[at])), `"`)), zone); err != nil {
				return nil, err
			}
		}
	}
	return partitions, nil
}

// message returns a record's Kafka key and value.
func (in *input) message(r record) (key, value []byte) {
	if key = toJSON(r.values[0]); r.tombstone {
		return key, nil
	}
	fields := map[string]any{}
	for i, c := range in.columns {
		fields[c.port] = r.values[i]
	}
	return key, toJSON(fields)
}
