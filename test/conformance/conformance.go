// Package conformance is the one suite that every kind of target passes. A kind's tests describe it as a Kind, and call Run.
// Their TestMain is enginetest.Main.
package conformance

import (
	"testing"

	"streamer/internal/batch"
	"streamer/test/enginetest"
)

// Kind is a kind of target: how to name one, how to read it back, and what it can do.
type Kind struct {
	// Open gives a feed what its targets need, such as a database. It skips the test if a server is missing.
	Open func(f *enginetest.Feed) Site

	// Keys is true if it keeps a row for each key, and Updates if it also takes update, on_missing and on_existing.
	Keys, Updates bool
	// Table is true if it takes a mode, and several topologies may write one.
	Table bool
	// Whole is true if each load replaces it.
	Whole bool
	// Lacks has the types that it cannot hold.
	Lacks []batch.Kind

	// KillAt has the points of its own delivery. A process is also killed just before a commit, and just after one.
	KillAt []string
	// FreezeAt is the last point before it writes, at which an owner is frozen and replaced.
	FreezeAt string
}

// Site is where one feed's targets are.
type Site struct {
	// Header is YAML for the top of the topology, such as its connections.
	Header string
	// Target returns the fields, as in a YAML flow mapping, that name a target. The name may hold any character but a slash.
	Target func(name string) string
	// Read returns what a reader sees in a target that has these ports, in any order. No feed runs meanwhile.
	Read func(name string, ports batch.Schema) []Row
}

// Run runs every case that the kind can do.
func Run(t *testing.T, kind Kind) {
	cases := map[string]func(*feed){"types": keepsEveryType, "names": keepsOddNames}
	for _, point := range append([]string{"produced", "ended"}, kind.KillAt...) {
		cases["killed when "+point] = func(f *feed) { survivesKills(f, point) }
	}
	cases["woken owner"] = ignoresAWokenOwner
	if kind.Keys {
		cases["keys"] = keepsEachKeysLastRow
	}
	if cases["updates"] = refusesUpdates; kind.Updates {
		cases["updates"] = followsUpdates
	}
	if kind.Updates && kind.Table {
		cases["updates of shared rows"] = leavesOtherColumnsAlone
	}
	if kind.Table || kind.Whole {
		for _, point := range []string{"loaded", "published"} {
			cases["killed when "+point] = func(f *feed) { replacesInOneStep(f, point) }
		}
	}
	tests := map[string]func(*testing.T){}
	for name, run := range cases {
		tests[name] = func(t *testing.T) {
			f := enginetest.New(t, "")
			run(&feed{f, kind, kind.Open(f)})
		}
	}
	enginetest.Together(t, tests)
}
