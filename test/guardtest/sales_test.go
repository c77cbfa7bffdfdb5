package guardtest

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"streamer/test/enginetest"
)

const salesSteps = `
commit_every: 200ms
steps:
  - {name: orders, source: {topic: "${NAME}-in", format: json, ports: {id: bigint, product: integer}}}
  - {name: priced, lookup: {table: products, match: {product: product}, ports: [price]}}
  - {name: lines, target: {table: lines}}
  - {name: copy, from: priced, target: {topic: "${NAME}-out", format: avro}}
  - {name: summed, from: priced, aggregator: {group_by: [product], ports: {revenue: SUM(price)}}}
  - {name: revenue, target: {table: revenue}}
`

// sales is a feed that uses every service, and has state, an exchange, dead letters and a topic target.
type sales struct {
	*enginetest.Feed
	in                 *enginetest.Topic
	good, bad, revenue int
}

const products = 1000

func newSales(t *testing.T) *sales {
	t.Helper()
	s := &sales{Feed: enginetest.New(t, salesSteps)}
	s.in = s.Topic("in", 2)
	s.addProducts()
	return s
}

func (s *sales) addProducts() {
	s.Query(fmt.Sprintf("CREATE TABLE products ENGINE MergeTree ORDER BY product AS SELECT toInt32(number) AS product, "+
		"number + 1 AS price FROM numbers(%d)", products))
}

// connect sets the topology's connections, which are given as the entries of a YAML map.
func (s *sales) connect(format string, args ...any) {
	s.Edit("connections: {" + fmt.Sprintf(format, args...) + "}" + salesSteps)
}

// send writes ten good records and a bad one.
func (s *sales) send() {
	values := []string{"not JSON"}
	for range 10 {
		values = append(values, fmt.Sprintf(`{"id":%d,"product":%d}`, s.good, s.good%products))
		s.good, s.revenue = s.good+1, s.revenue+s.good%products+1
	}
	s.bad++
	s.in.Send(values...)
}

// flows checks that a running process takes new records through.
func (s *sales) flows(p *process) {
	s.T.Helper()
	s.send()
	p.await(s.Feed, "revenue", "SELECT sum(revenue) FROM revenue", strconv.Itoa(s.revenue))
}

// check finds every record in every output, once.
func (s *sales) check() {
	s.T.Helper()
	s.Expect("SELECT count(), uniqExact(id), sum(price) FROM lines", fmt.Sprintf("%d\t%[1]d\t%d", s.good, s.revenue))
	s.Expect("SELECT sum(revenue) FROM revenue", strconv.Itoa(s.revenue))
	if copies, letters := len(s.Records(s.Name+"-out")), len(s.DeadLetters()); copies != s.good || letters != s.bad {
		s.T.Errorf("%d records in the target topic and %d dead letters, want %d and %d", copies, letters, s.good, s.bad)
	}
}

// sendUntilEnd keeps a process busy until it ends.
func (s *sales) sendUntilEnd(p *process) {
	for {
		select {
		case <-p.done:
			return
		case <-time.After(200 * time.Millisecond):
			s.send()
		}
	}
}
