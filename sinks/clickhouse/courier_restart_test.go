package clickhouse_test

import (
	"bytes"
	"net/url"
	"strings"
	"testing"

	"streamer/sinks"
	tables "streamer/sinks/clickhouse"
)

// upFor returns the warehouse of a server that has run for so many seconds. It takes each token through rename.
func (w *warehouse) upFor(seconds string, rename func(token string) string) *warehouse {
	return w.rewritten(func(options url.Values, body []byte) []byte {
		if token := options.Get("insert_deduplication_token"); token != "" {
			options.Set("insert_deduplication_token", rename(token))
		}
		return bytes.Replace(body, []byte("uptime()"), []byte(seconds), 1)
	})
}

func TestRestartedServerKnowsATokenWithoutItsRows(t *testing.T) {
	t.Parallel()
	for _, key := range [][]int{nil, {0}} {
		var blocks []sinks.Block
		// The first block lands under the token of the second.
		p := newWarehouse(t).upFor("0", func(token string) string {
			return strings.Replace(token, blocks[0].ID(), blocks[1].ID(), 1)
		}).process(tables.Config{}, key...)
		blocks = p.blocks(0)
		p.finish(blocks)
		p.expect(thirtyOnce, "20 20")
		for range 2 {
			for _, block := range blocks {
				p.must(p.courier(0).Deliver(p.ctx, block, true))
			}
			p.expect(thirtyOnce, "30 30")
		}
	}
}

func TestRepeatBringsNoDeletedRowBackWithoutARestart(t *testing.T) {
	t.Parallel()
	p := newWarehouse(t).upFor("86400", strings.Clone).process(tables.Config{})
	blocks := p.blocks(0)
	p.finish(blocks)
	p.query("OPTIMIZE TABLE t FINAL")
	p.query("DELETE FROM t WHERE n < 10")
	p.inherit(blocks, 0)
	p.expect(thirtyOnce, "20 20")
}

func TestRepeatAfterARestartDoesNotDoubleAView(t *testing.T) {
	t.Parallel()
	w := newWarehouse(t).upFor("0", strings.Clone)
	w.process(tables.Config{}, 0)
	w.query("CREATE TABLE copy (n Int64) ENGINE MergeTree ORDER BY n" + window)
	w.query("CREATE MATERIALIZED VIEW copying TO copy AS SELECT n FROM t__versions")
	p := w.process(tables.Config{}, 0)
	block := p.blocks(0)[0]
	for _, again := range []bool{false, true} {
		p.must(p.courier(0).Deliver(p.ctx, block, again))
	}
	p.expect("SELECT count() FROM copy", "10")
}
