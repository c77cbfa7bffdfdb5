package lookup

import (
	"os"
	"sync"
	"testing"

	"streamer/internal/batch/batchtest"
)

func TestPlainFileKeysFollowTheirExpressions(t *testing.T) {
	w := offline(t)
	w.write("rows.csv", "id,day,v\n007,5 Mar 2022,a\n1.5,2022-03-06,b\n,,c\n99999999999,2022-03-07,d\n")
	const byID = "file: rows.csv, match: {id: id}, ports: [v, id]"
	w.shard(byID, "id integer not null").expect("7 | 1 | 2 | 0", `"a","007" | - | - | -`)
	w.shard(byID, "id decimal(5,2)").expect("1.5 | null", `"b","1.5" | -`)
	w.shard(byID, "id string(1)").expect(`"7"`, "-")
	w.shard(byID, "id string").expect(`"007" | "7"`, `"a","007" | -`)
	w.shard("file: rows.csv, match: {day: day}, ports: [v]", "day date").expect(`"2022-03-05"`, `"a"`)
}

func TestSourceIsReadOnceAndSharedByShards(t *testing.T) {
	w := offline(t)
	path := w.write("rows.txt", "1;2.5\n2;\n")
	first := w.shard(`source: {file: rows.txt, header: false, delimiter: ";", nulls: [""], ports: {k: bigint, v: double}}, match: {k: k}, ports: [v]`,
		"k integer")
	w.must(os.Remove(path))
	var shards sync.WaitGroup
	for range 3 {
		s := *first
		var err error
		s.Finder, err = first.NewFinder(t.Context(), nil)
		w.must(err)
		shards.Go(func() { s.expect("1 | 2 | 3", "2.5 | null | -") })
	}
	shards.Wait()
}

func TestABadLineStopsTheRun(t *testing.T) {
	w := offline(t)
	w.write("rows.csv", "k,v\n1,2\nN/A,x\n")
	w.write("ragged.csv", "k,v\n1,2,3\n")
	for yaml, want := range map[string]string{
		"file: rows.csv, match: {k: k}":                                           `rows.csv:3: column k: "N/A" is not a whole number`,
		"file: rows.csv, types: {k: integer}, match: {k: k}":                      `rows.csv:3: column k: "N/A"`,
		"source: {file: rows.csv, ports: {k: integer, v: string}}, match: {k: k}": "rows.csv:3: ",
		"file: ragged.csv, match: {k: k}":                                         "ragged.csv:2: ",
	} {
		d, err := w.plan(yaml+", ports: [v]", batchtest.Ports(t, "k integer"))
		w.must(err)
		_, err = d.NewFinder(t.Context(), nil)
		expectError(t, err, want)
	}
}

func TestStandIns(t *testing.T) {
	w := offline(t)
	w.StandIn = w.write("rows.csv", "k,n,price,code,day,ok,zip\n1,5,1.25,007,2022-03-05,true,12345\n2,,3,8,,false,54321\n")
	const ports = ", match: {k: k}, ports: [n, price, code, day, ok, zip]"
	s := w.shard("table: t, types: {zip: string}"+ports, "k string")
	s.expect(`"1" | "2"`, `5,1.25,"007","2022-03-05",true,"12345" | null,3.00,"8",null,false,"54321"`)
	if got, want := s.Ports.String(), "n bigint, price decimal(18,2), code string, day date, ok boolean, zip string"; got != want {
		t.Errorf("ports are %s, want %s", got, want)
	}
	w.shard(`redis: "x:{k}", match: {k: k}, ports: [n]`, "k integer").expect("1", `"5"`)

	w.StandIn = w.write("rows.jsonl", `{"k": 1, "v": 2.5}`+"\n")
	w.shard(`query: "SELECT 1", match: {k: k}, ports: [v]`, "k integer").expect("1", "2.5")
}
