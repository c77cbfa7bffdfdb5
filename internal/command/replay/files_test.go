package replay_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/test/enginetest"
)

const idsToFiles = `commit_every: 50ms
shards: 2
steps:
  - {name: src, source: {topic: "${NAME}-in", ports: {id: bigint}}}
  - {name: ids, target: {table: ids}}
  - {name: out, from: src, target: {folder: out, format: csv, header: false, roll_every: 1h}}
`

func (f feed) expectLines(glob string, count int) {
	f.T.Helper()
	paths, _ := filepath.Glob(filepath.Join(f.Dir, glob))
	var lines []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		f.Must(err)
		lines = slices.AppendSeq(lines, strings.Lines(string(text)))
	}
	if want := enginetest.Numbered("%d\n", 0, count); !slices.Equal(slices.Sorted(slices.Values(lines)), slices.Sorted(slices.Values(want))) {
		f.T.Fatalf("%s has %q, want %d ids", glob, lines, count)
	}
}

func TestRowsThatWaitForTheirFileOutlastEditsAndARebuild(t *testing.T) {
	t.Parallel()
	f := newFeed(t, idsToFiles)
	in := f.Topic("in", 2)
	in.Send(enginetest.Numbered(`{"id":%d}`, 0, 20)...)
	killed := f.Spawn(enginetest.Child{})
	f.AwaitRows("ids", "SELECT count() FROM ids", "20")
	killed.Signal(syscall.SIGKILL)
	killed.WaitKilled()
	f.expectLines("out/part-*", 0)
	f.Await("the session to end", func() bool {
		err := f.Reset(deployment.ResetOptions{})
		return err == nil || !strings.Contains(err.Error(), "is running")
	})
	f.IsRefusal(f.Reset(deployment.ResetOptions{}), "20 rows of step out")

	f.Edit(strings.Replace(idsToFiles, "name: out", "name: renamed", 1))
	f.Refuses("20 rows of step out are not in a file")
	f.refused("rows of step out", "rebuild")

	f.Edit(strings.Replace(idsToFiles, "shards: 2", "shards: 1", 1))
	f.do("rebuild")
	f.IsRefusal(f.Reset(deployment.ResetOptions{}), "20 rows of step out")
	in.Send(enginetest.Numbered(`{"id":%d}`, 20, 30)...)
	f.Run()
	f.expectLines("out/part-*", 30)
}

func TestAFolderGainsFilesAndIsNotFilledTwice(t *testing.T) {
	t.Parallel()
	f := newFeed(t, strings.NewReplacer("1h", "100ms", "{table: ids}", "{table: ids, key: [id]}").Replace(idsToFiles))
	f.Topic("in", 1).Send(enginetest.Numbered(`{"id":%d}`, 0, 10)...)
	running := f.Start(engine.Options{})
	f.Await("a file, with no further row", func() bool {
		paths, _ := filepath.Glob(filepath.Join(f.Dir, "out/part-*.csv"))
		return len(paths) > 0
	})
	_, err := running.Stop()
	f.Must(err)
	f.do("range", "2020-01-01", "2100-01-01")
	f.expectLines("out/part-*", 10)

	f.Must(f.Reset(deployment.ResetOptions{}))
	f.Query("DROP TABLE ids")
	f.Refuses("which may write their rows again", "--accept-table out")
	f.Must(os.Rename(filepath.Join(f.Dir, "out"), filepath.Join(f.Dir, "old")))
	f.Run()
	f.expectLines("out/part-*", 10)
}

func TestARebuildDoesNotMixTwoLayoutsInAFile(t *testing.T) {
	t.Parallel()
	const toFile = `steps:
  - {name: src, source: {topic: "${NAME}-in", ports: {id: bigint}}}
  - {name: out, target: {file: out.csv, header: false, line_end: crlf}}
`
	f := newFeed(t, toFile)
	in := f.Topic("in", 1)
	in.Send(`{"id":7}`)
	f.Run()
	f.Edit(strings.Replace(toFile, "crlf", "lf", 1))
	f.Refuses("--rebuild")
	f.refused("another layout", "rebuild")
	f.do("rebuild", acceptLoss)
	in.Send(`{"id":0}`)
	f.Run()
	f.expectLines("out.csv", 1)
}

func TestAFileBelongsToOneTopology(t *testing.T) {
	t.Parallel()
	const steps = `
steps:
  - {name: src, source: {topic: "${NAME}-in", ports: {id: bigint}}}
  - {name: out, target: {file: out.csv, header: false}}
`
	f := newFeed(t, steps)
	in := f.Topic("in", 1)
	in.Send(`{"id":0}`)
	f.Run()
	f.WriteFile("topology.yaml", "name: ${NAME}-other"+steps)
	f.Fails("a topology of another name", ".out.csv.spool")
	f.Edit(steps)
	in.Send(`{"id":1}`)
	f.Run()
	f.expectLines("out.csv", 2)
}
