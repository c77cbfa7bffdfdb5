package lookup

import "testing"

func TestANewEpochUsesNothingCachedBeforeIt(t *testing.T) {
	w := withProducts(t)
	live := w.shard(byKey, "k bigint")
	live.expect("1", `"one"`)
	w.replaceProducts("(1, 'uno')")

	w.Epoch = &Epoch{}
	w.Epoch.Begin(1)
	job := w.shard(byKey, "k bigint")
	job.expect("1", `"uno"`)
	live.commits++
	live.expect("1", `"uno"`)
	live.expectQueries(1) // it has the job's row from Redis

	w.replaceProducts("(1, 'eins')")
	w.Epoch.Begin(1)
	job.commits++
	job.expect("1", `"uno"`)
	w.Epoch.Begin(2)
	job.expect("1", `"eins"`)
}

func TestANewEpochReadsTheFileAgain(t *testing.T) {
	w := offline(t)
	w.Epoch = &Epoch{}
	w.write("p.csv", "k,v\n1,one\n")
	s := w.shard("file: p.csv, match: {k: k}, ports: [v]", "k bigint")
	w.write("p.csv", "k,v\n1,uno\n2,due\n")
	s.expect("1 | 2", `"one" | -`)
	w.Epoch.Begin(1)
	s.expect("1 | 2", `"uno" | "due"`)

	w.write("p.csv", "k,other\n1,uno\n")
	w.Epoch.Begin(2)
	_, err := s.find("1")
	expectError(t, err, "have changed since this process read it")
}
