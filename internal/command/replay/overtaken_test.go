package replay_test

import (
	"strings"
	"testing"

	"streamer/internal/engine"
	"streamer/internal/engine/ledger"
)

func TestLetterOfAFileThatWasLoadedAgainIsNotRedriven(t *testing.T) {
	t.Parallel()
	const steps = `steps:
  - {name: lines, source: {file: in.csv, ports: {id: bigint}}}
  - {name: checked, filter: "IIF(MOD(id, 10) = 1, ERROR('bad'), TRUE)"}
  - {name: t, target: {table: t, mode: append}}
`
	f := newFeed(t, steps)
	for _, text := range []string{"id\n10\n11\n12\n13\n", "id\n0\n1\n2\n"} {
		f.WriteFile("in.csv", text)
		f.Run()
	}
	f.Query("DELETE FROM t WHERE id < 10")
	f.Edit(strings.Replace(steps, "= 1,", "= 9,", 1))
	f.Run()
	if done := f.redrive(ledger.Filter{}, 1, 0); done.Overtaken != 1 {
		t.Errorf("the redrive gave %+v", done)
	}
	f.Expect("SELECT arraySort(groupArray(id)) FROM t", "[0,1,2,10,11,12,13]")
	f.expectLetters()
}

func TestLetterThatARangeHasMendedUnawareIsNotRedriven(t *testing.T) {
	t.Parallel()
	f := ranFeed(t, failing("id < 3", plainTable), 10)
	f.Edit("dead_letters: ${NAME}-others\n" + failing("id < 0", plainTable))
	f.do("range", "0:1", "0:2")
	f.Edit(failing("id < 0", plainTable))
	f.redrive(ledger.Filter{}, 2, 0)
	f.Expect("SELECT count(), sum(id) FROM t", "10\t45")
	f.expectLetters()
}

func TestLetterThatAnotherNameHasBackfilledIsRefused(t *testing.T) {
	t.Parallel()
	f := ranFeed(t, failing("id = 1", plainTable), 10)
	mended := failing("id < 0", plainTable)
	f.WriteFile("topology.yaml", "name: ${NAME}_new\n"+strings.Replace(mended, "format: json,", "format: json, start: latest,", 1))
	f.RunWith(engine.Options{AcceptTables: []string{"t"}})
	f.do("range", "0:1", "0:2")
	f.Edit(mended)
	f.refused("a redrive may double those", "redrive")
	f.Expect("SELECT count(), sum(id) FROM t", "10\t45")
}
