package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPublishedPageMatchesResults(t *testing.T) {
	t.Chdir("../..")
	page, svg, err := render()
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string][]byte{speedPage: page, speedChart: svg} {
		if got, _ := os.ReadFile(path); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date: go run ./test/bench publish", path)
		}
	}
}

func TestSeparateRunsAddUp(t *testing.T) {
	if _, err := describeMachine(); err != nil {
		t.Skip("the benchmarks need Linux:", err)
	}
	path := filepath.Join(t.TempDir(), "results.json")
	ratioAfter := func(engine string, records int, seconds float64) float64 {
		t.Helper()
		b, err := openBook(path)
		if err != nil {
			t.Fatal(err)
		}
		if err := b.record(func(r *results) {
			r.addComparison(comparison{"feed", engine, cost{Records: records, Seconds: seconds}})
		}); err != nil {
			t.Fatal(err)
		}
		saved, err := readResults(path)
		if err != nil {
			t.Fatal(err)
		}
		contests, _ := saved.contests()
		return contests[0].ratio()
	}
	for _, run := range []struct {
		name, engine   string
		records        int
		seconds, ratio float64
	}{
		{"a peer alone", flinkName, 1000, 8, 0},
		{"streamer", streamerName, 1000, 2, 4},
		{"a faster peer", kafkaEngineName, 1000, 4, 2},
		{"that peer again, slower", kafkaEngineName, 1000, 16, 4},
		{"another size", streamerName, 2000, 1, 0},
	} {
		if got := ratioAfter(run.engine, run.records, run.seconds); got != run.ratio {
			t.Errorf("after %s the ratio is %v, want %v", run.name, got, run.ratio)
		}
	}

	if err := os.WriteFile(path, []byte(`{"version": 1, "machine": "an abacus"}`), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := openBook(path); err == nil || !strings.Contains(err.Error(), "an abacus") {
		t.Errorf("another machine's file gave %v", err)
	}
}

func TestCostlyRowsShowTheirReason(t *testing.T) {
	g, r := group{name: "sources"}, results{}
	for name, cpu := range map[string]float64{"a": 2, "b": 3, "c": 3, "d": 6, "e": 8} {
		g.chains = append(g.chains, chain{First: row{Name: name, Reason: "because " + name}})
		r.addWide(wideResult{"sources/" + name, cost{CPU: 1}, cost{CPU: cpu, Bytes: 1e9}})
	}
	if text := r.wideTable(g).markdown(false); strings.Count(text, "because") != 1 || !strings.Contains(text, "| **7.0** | 0 | because e |") {
		t.Errorf("only e costs over three times the median:\n%s", text)
	}
}

func TestDelaysCountFromWhenEachOrderWasDue(t *testing.T) {
	const gap = time.Second / freshRate
	due := schedule{time.Unix(100, 0)}
	got := due.delays([]sighting{
		{due.first.Add(time.Second), [partitions]int{2, 1, 0, 0}},     // the orders 0, 4 and 1
		{due.first.Add(3 * time.Second), [partitions]int{2, 1, 0, 2}}, // 3 and 7
	}, 1)
	if want := []time.Duration{time.Second - 4*gap, time.Second - gap, 3*time.Second - 3*gap, 3*time.Second - 7*gap}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
