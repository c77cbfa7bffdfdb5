package engine_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/test/enginetest"
)

const countedByID = `
shards: 1
commit_every: 100ms
steps:
  - name: orders
    source: {topic: "${NAME}-orders", ports: {id: bigint}}
  - name: counts
    aggregator: {group_by: [id], ports: {n: COUNT(*), different: COUNT(DISTINCT id)}}
  - name: by_id
    target: {table: by_id}
`

const (
	countedIDs = 3000
	countsSQL  = "SELECT count(), min(n), max(n), max(different) FROM by_id"
	fromCopy   = "state goes on from a local copy"
)

// logBook keeps what a run logs.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBook) has(part string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), part)
}

func (l *logBook) options(untilEnd bool) engine.Options {
	return engine.Options{UntilEnd: untilEnd, Log: slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))}
}

func everyID() []string { return enginetest.Numbered(`{"id":%d}`, 0, countedIDs) }

func countsAfter(rounds int) string { return fmt.Sprintf("%d\t%d\t%d\t1", countedIDs, rounds, rounds) }

func TestStateOnDiskIsOnlyACache(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "state_memory: 1KB"+countedByID)
	topic, dir, rounds := f.Topic("orders", 1), f.Env["STREAMER_STATE_DIR"], 0
	round := func(logged string) {
		t.Helper()
		var log logBook
		topic.Send(everyID()...)
		_, err := f.Start(log.options(true)).Wait()
		f.Must(err)
		rounds++
		if f.Expect(countsSQL, countsAfter(rounds)); !log.has(logged) {
			t.Fatalf("round %d has not logged %q:\n%s", rounds, logged, log.text.String())
		}
	}
	putBack := func(kept string) {
		f.Must(os.RemoveAll(dir))
		f.Must(os.Mkdir(dir, 0o700))
		f.Must(os.CopyFS(dir, os.DirFS(kept)))
	}
	round("")
	first := t.TempDir()
	f.Must(os.CopyFS(first, os.DirFS(dir)))
	round(fromCopy)

	putBack(first) // behind the log
	round(fromCopy)

	pages, _ := filepath.Glob(filepath.Join(dir, "*", f.Name, "*", "pages"))
	if len(pages) != 1 {
		t.Fatalf("the copies are %v", pages)
	}
	f.Must(os.Truncate(pages[0], 10))
	round("state on disk is damaged")

	f.Must(os.RemoveAll(dir))
	round("")

	// A copy from before a reset has the same name, and its offset is in the new log too.
	f.Must(f.Reset(deployment.ResetOptions{}))
	f.Query("DROP TABLE by_id")
	f.Query("DROP TABLE IF EXISTS by_id_changes")
	f.Run()
	putBack(first)
	round("a copy of state is dropped")

	// The disk does not hide that Kafka has lost the state.
	f.DeleteRecords(".state", 0, -1)
	f.Fails(f.Name+".state", "--rebuild")
}

func TestNoFolderStopsTheFeedInTime(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "state_memory: 1KB\nstate_dir: topology.yaml/state"+countedByID)
	f.Topic("orders", 1).Send(everyID()...)
	f.Fails("state_memory", "state_dir", "not a directory")
	f.Edit("state_dir: topology.yaml/state" + countedByID)
	f.Run()
	f.Expect(countsSQL, countsAfter(1))
}

func TestStandbyFollowsTheState(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, countedByID)
	topic := f.Topic("orders", 1)
	topic.Send(everyID()...)
	owner := f.Start(engine.Options{})
	f.AwaitRows("by_id", countsSQL, countsAfter(1))
	var log logBook
	f.Start(log.options(false))
	f.Await("the standby to follow", func() bool { return log.has("state is followed") })
	topic.Send(everyID()...)
	f.AwaitRows("by_id", countsSQL, countsAfter(2))
	_, err := owner.Stop()
	f.Must(err)
	topic.Send(everyID()...)
	if f.AwaitRows("by_id", countsSQL, countsAfter(3)); !log.has(fromCopy) {
		t.Error("the standby has read all state again")
	}
	if files, _ := os.ReadDir(f.Env["STREAMER_STATE_DIR"]); len(files) > 0 {
		t.Errorf("small state has gone to disk: %v", files)
	}
}
