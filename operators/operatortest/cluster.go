package operatortest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/operators"
	"streamer/state"
)

// Cluster runs planned nodes on several shards. Rows between shards arrive at random moments, each sender's in order,
// and the versions of different shards are far apart, so that a plan which lets two shards race shows it.
type Cluster struct {
	// Rejected has "code: message" for each row on a red link.
	Rejected []string

	t          testing.TB
	now        time.Time
	random     *rand.Rand
	nodes      []*operators.Node
	shards     []*shard
	watermarks map[*operators.Node]int64 // what each node has passed on
	watched    map[*operators.Node]func(*batch.Batch)
}

type shard struct {
	runtime   operators.Runtime
	operators map[*operators.Node]operators.Operator
	log       [][]byte
	outbox    []func() // deliveries to other shards
}

// NewCluster starts nodes that are in order, upstream first.
func NewCluster(t testing.TB, random *rand.Rand, shards int, nodes []*operators.Node) *Cluster {
	c := &Cluster{t: t, now: time.Unix(1e9, 0), random: random, nodes: nodes,
		watermarks: map[*operators.Node]int64{}, watched: map[*operators.Node]func(*batch.Batch){}}
	for i := range shards {
		version := batch.DerivedVersion(int64(i), 0, 0)
		c.shards = append(c.shards, &shard{runtime: operators.Runtime{
			Context: t.Context(), Now: func() time.Time { return c.now },
			NextVersion: func() batch.Int128 { version.Lo++; return version },
		}})
	}
	c.Restart()
	return c
}

func (c *Cluster) must(err error) {
	if err != nil {
		c.t.Fatal(err)
	}
}

// Restart makes every operator again, from the state that was logged. Call it just after Commit.
func (c *Cluster) Restart() {
	for _, s := range c.shards {
		s.runtime.State, s.operators = state.NewStore(), map[*operators.Node]operators.Operator{}
		for _, chunk := range s.log {
			c.must(s.runtime.State.Apply(chunk))
		}
		for _, node := range c.nodes {
			operator, err := node.New(&s.runtime)
			c.must(err)
			s.operators[node] = operator
		}
	}
}

// Feed gives a source's rows to one of the shards.
func (c *Cluster) Feed(source operators.Stream, rows *batch.Batch) {
	c.must(shardOutput{c, c.anyShard(), source.From}.Emit(0, rows))
	for range c.random.IntN(4) {
		c.deliverOne()
	}
}

func (c *Cluster) anyShard() *shard { return c.shards[c.random.IntN(len(c.shards))] }

func (c *Cluster) deliverOne() {
	if from := c.anyShard(); len(from.outbox) > 0 {
		next := from.outbox[0]
		from.outbox = from.outbox[1:]
		next()
	}
}

// Commit runs all rows to the end, with every source at this watermark, and logs the state.
func (c *Cluster) Commit(watermark int64) {
	for _, node := range c.nodes {
		for slices.ContainsFunc(c.shards, func(s *shard) bool { return len(s.outbox) > 0 }) {
			c.deliverOne()
		}
		in := batch.EndOfTime
		for _, link := range node.Inputs {
			if mark, ok := c.watermarks[link.From]; ok {
				in = min(in, mark)
			} else {
				in = min(in, watermark)
			}
		}
		c.watermarks[node] = c.settle(node, in)
	}
	for _, s := range c.shards {
		began := len(s.log)
		if compaction := s.runtime.State.Log(func(chunk []byte) { s.log = append(s.log, slices.Clone(chunk)) }); compaction.Began &&
			compaction.Ended {
			s.log = slices.Delete(s.log, 0, began)
		}
	}
}

func (c *Cluster) settle(node *operators.Node, in int64) int64 {
	least := batch.EndOfTime
	for _, s := range c.shards {
		out, mark := shardOutput{c, s, node}, in
		if flusher, ok := s.operators[node].(operators.Flusher); ok {
			c.must(flusher.Flush(out))
		}
		if timed, ok := s.operators[node].(operators.Timed); ok {
			var err error
			mark, err = timed.Advance(in, out)
			c.must(err)
		}
		if forgetter, ok := s.operators[node].(operators.Forgetter); ok {
			c.must(forgetter.Forget(c.now.UnixMicro(), out))
		}
		least = min(least, mark)
	}
	return least
}

// Wait commits, lets time pass with no rows, and commits again.
func (c *Cluster) Wait(d time.Duration) {
	c.Commit(batch.NoTime)
	c.now = c.now.Add(d)
	c.Commit(batch.NoTime)
}

// Edit restarts with the nodes of an edited plan. Call it just after Commit.
func (c *Cluster) Edit(nodes []*operators.Node) {
	for i, node := range nodes {
		if node.Fingerprint != c.nodes[i].Fingerprint {
			c.t.Fatalf("the edit needs a rebuild of %s", node.Name)
		}
		c.nodes[i].New = node.New
	}
	c.Restart()
}

// StateBytes returns the memory that all shards' state takes.
func (c *Cluster) StateBytes() (total int64) {
	for _, s := range c.shards {
		total += s.runtime.State.Bytes()
	}
	return total
}

type shardOutput struct {
	*Cluster
	shard *shard
	node  *operators.Node
}

func (o shardOutput) Emit(_ int, rows *batch.Batch) error {
	if rows.Len() == 0 {
		return nil
	}
	if watch := o.watched[o.node]; watch != nil {
		watch(rows)
	}
	for _, node := range o.nodes {
		for _, link := range node.Inputs {
			switch {
			case link.From != o.node:
			case link.Shuffle == nil || len(o.shards) == 1:
				o.process(o.shard, node, link, rows)
			default:
				o.scatter(node, link, rows)
			}
		}
	}
	return nil
}

func (o shardOutput) scatter(node *operators.Node, link operators.Link, rows *batch.Batch) {
	picked := make([][]int32, len(o.shards))
	for row, hash := range batch.Hash(nil, rows.Pick(nil, link.Shuffle.Ports), rows.Len()) {
		to := hash % uint64(len(picked))
		picked[to] = append(picked[to], int32(row))
	}
	for i, to := range o.shards {
		part := batch.New(link.Ports)
		switch part.AppendRows(rows, picked[i]); {
		case part.Len() == 0:
		case to == o.shard:
			o.process(to, node, link, part)
		default:
			o.shard.outbox = append(o.shard.outbox, func() { o.process(to, node, link, part) })
		}
	}
}

func (c *Cluster) process(s *shard, node *operators.Node, link operators.Link, rows *batch.Batch) {
	if link.Second {
		c.must(s.operators[node].(operators.TwoInputs).ProcessSecond(rows, shardOutput{c, s, node}))
	} else {
		c.must(s.operators[node].Process(rows, shardOutput{c, s, node}))
	}
}

func (o shardOutput) Reject(_ *batch.Batch, failures *batch.Failures) error {
	for _, failure := range failures.List() {
		o.Rejected = append(o.Rejected, fmt.Sprintf("%s: %s", failure.Code, failure.Message))
	}
	return nil
}

func (shardOutput) Count(string, int) {}

// Watch shows each batch that a node emits to see, in place of any earlier watcher.
func (c *Cluster) Watch(node *operators.Node, see func(*batch.Batch)) { c.watched[node] = see }

// Table keeps a stream as a target does: every row, or else the change of each key that has the greatest version.
type Table struct{ rows map[string]tableRow }

type tableRow struct {
	batch.Meta
	text string
}

// Table starts to keep a stream. It fails the test if a row is behind the watermark that its node has passed on.
func (c *Cluster) Table(stream operators.Stream) *Table {
	table, promised := &Table{map[string]tableRow{}}, batch.NoTime
	c.watched[stream.From] = func(rows *batch.Batch) {
		if mark, ok := c.watermarks[stream.From]; ok {
			promised = max(promised, mark)
		}
		for row, meta := range rows.Meta {
			if stream.Timed && meta.Time < promised {
				c.t.Fatalf("a row at %d follows the watermark %d", meta.Time, promised)
			}
			key := fmt.Sprint(len(table.rows))
			if stream.Changes {
				key = string(batch.AppendValues(nil, rows.Pick(nil, stream.Key), row))
			}
			if old, ok := table.rows[key]; !ok || old.Version.Less(meta.Version) {
				table.rows[key] = tableRow{meta, visibleValues(rows, row)}
			}
		}
	}
	return table
}

func visibleValues(rows *batch.Batch, row int) string {
	var values []string
	for i, port := range rows.Ports {
		if !port.Hidden {
			values = append(values, strings.Trim(string(rows.Columns[i].AppendJSON(nil, row)), `"`))
		}
	}
	return strings.Join(values, " ")
}

// Rows returns the live rows in order, each as its visible values with spaces between them.
func (t *Table) Rows() []string {
	var rows []string
	for _, row := range t.rows {
		if row.Change == batch.Upsert {
			rows = append(rows, row.text)
		}
	}
	slices.Sort(rows)
	return rows
}
