package replay_test

import (
	"errors"
	"strings"
	"testing"

	"streamer/internal/engine/deployment"
)

const ownLayout = " ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100"

func TestGoodRowsAreNotLostToATableThatRefusesThem(t *testing.T) {
	t.Parallel()
	steps := func(v string) string {
		return eventSource + "  - {name: e, expression: {ports: {v: " + v + "}}}\n  - {name: t, target: {table: t, ports: [id, v]}}\n"
	}
	for name, args := range map[string][]string{"range": everything, "rebuild": rebuild} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFeed(t, steps("id"))
			hidden := map[string]string{"range": ", _writer UInt32, _run UInt32, _source UInt32, _source_partition Int32, _source_offset Int64"}
			f.Query("CREATE TABLE t (id Int64, v Int64, x Int64 DEFAULT intDiv(9, v)" + hidden[name] + ")" + ownLayout)
			sendEvents(f.Topic("events", 1), 0, 4)
			f.Run()
			f.do(args...) // the row that it has refused before is no loss
			f.Edit(steps("id * (id - 1)"))
			if err := f.try(f.options(), args...); !errors.Is(err, deployment.ErrRefused) || !strings.Contains(err.Error(), "fail: 1 at step t") {
				t.Errorf("got %v", err)
			}
			f.Expect("SELECT count(), sum(v) FROM t", "3\t6")
		})
	}
}

func TestTableThatStoresNothingIsRebuilt(t *testing.T) {
	t.Parallel()
	f := newFeed(t, eventSource+"  - {name: t, target: {table: t, ports: [id]}}\n")
	f.Query("CREATE TABLE t (id Int64) ENGINE = Null")
	sendEvents(f.Topic("events", 1), 0, 2)
	f.Run()
	f.do(rebuild...)
	f.Run()
	f.Expect("SHOW TABLES", "t")
}
