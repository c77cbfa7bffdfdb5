package engine_test

import (
	"fmt"
	"testing"

	"streamer/internal/engine"
	"streamer/test/enginetest"
)

// runBehind gives a table thirty commits of ten keys, and holds back the first insert until all are made.
func runBehind(t *testing.T, key string, meanwhile func(*enginetest.Feed)) *enginetest.Feed {
	t.Helper()
	f := enginetest.New(t, `commit_rows: 1
steps:
  - {name: in, source: {topic: "${NAME}-in", `+key+`ports: {k: integer, v: integer}}}
  - {name: out, target: {table: out}}`)
	var records []string
	for i := range 30 {
		records = append(records, fmt.Sprintf(`{"k":%d,"v":%d}`, i%10, 99+i))
	}
	f.Topic("in", 1).Send(records...)
	committed := make(chan struct{})
	running := f.Start(engine.Options{UntilEnd: true, Reached: func(point string) {
		if point == "inserting" {
			<-committed
		}
	}})
	f.Await("all commits", func() bool { latest := running.Latest(); return latest.Plan != nil && latest.Read() == 30 })
	meanwhile(f)
	close(committed)
	_, err := running.Wait()
	f.Must(err)
	return f
}

func TestKeyedTableCatchesUpInFewInserts(t *testing.T) {
	t.Parallel()
	f := runBehind(t, "key: [k], ", func(*enginetest.Feed) {})
	f.Expect("SELECT count(), min(v), max(v) FROM out", "10\t119\t128")
	f.Expect("SELECT max(max_block_number) <= 2 FROM system.parts WHERE database = currentDatabase() AND table = 'out__versions'", "1")
}

func TestRefusedRowDoesNotCostThoseOfOtherCommits(t *testing.T) {
	t.Parallel()
	f := runBehind(t, "key: [k], ", func(f *enginetest.Feed) { f.Query("ALTER TABLE out__versions MODIFY COLUMN v Nullable(Int8)") })
	f.Expect("SELECT count(), min(v), max(v) FROM out", "10\t118\t127")
	expectLetters(t, f, "Int8")
}

func TestTableWithoutAKeyCatchesUpInFewInserts(t *testing.T) {
	t.Parallel()
	f := runBehind(t, "", func(*enginetest.Feed) {})
	f.Expect("SELECT count(), uniqExact(v), uniqExact(_block) FROM out", "30\t30\t30")
	f.Expect("SELECT max(max_block_number) <= 2 FROM system.parts WHERE database = currentDatabase() AND table = 'out'", "1")
}
