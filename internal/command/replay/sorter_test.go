package replay_test

import (
	"strings"
	"testing"

	"streamer/test/enginetest"
)

// The sorter takes many commits to pass its rows on, all of them after its file has ended.
func TestFactsWaitForASortedDimension(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `commit_every: 10ms
steps:
  - {name: sales, source: {file: sales.csv, ports: {k: bigint}}}
  - {name: named, lookup: {table: names, match: {k: k}, ports: [name], on_miss: error}}
  - {name: facts, target: {table: facts, mode: replace}}
  - {name: name_file, source: {file: names.csv, ports: {k: bigint not null}}}
  - {name: long, expression: {ports: {name: "RPAD('x', 2000, 'x')"}}}
  - {name: sorted, sorter: {by: [k desc]}}
  - {name: names, target: {table: names, mode: append}}`)
	f.WriteFile("sales.csv", "k\n0\n")
	f.WriteFile("names.csv", "k\n"+strings.Join(enginetest.Numbered("%d", 0, 20_000), "\n"))
	f.Run()
	f.Expect("SELECT k, length(name) FROM facts", "0\t2000")
	f.Expect("SELECT count() FROM names", "20000")
}
