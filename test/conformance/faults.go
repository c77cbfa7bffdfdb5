package conformance

import (
	"fmt"
	"strings"
	"syscall"

	"streamer/test/enginetest"
)

// newFaultFeed has a strategy in which a change that came twice would leave a dead letter too many.
func newFaultFeed(f *feed) *changeFeed {
	return newChangeFeed(f, map[string]*strategy{"strict": {partial: true, onMissing: "dead_letter", onExisting: "dead_letter"}})
}

// survivesKills kills a second process while it recovers from the kill of the first.
func survivesKills(f *feed, point string) {
	c := newFaultFeed(f)
	// Each shard is sure to reach a point once for each target, and to commit twice.
	for _, nth := range []int64{min(4, partitions*int64(1+len(c.strategies))), 2} {
		c.send(300)
		f.Spawn(enginetest.Child{Point: point, Nth: nth, Signal: syscall.SIGKILL}).WaitKilled()
	}
	f.Spawn(enginetest.Child{UntilEnd: true}).Wait()
	c.check()
}

// ignoresAWokenOwner lets an owner go on with its old rows, after its successor has written newer ones.
func ignoresAWokenOwner(f *feed) {
	c := newFaultFeed(f)
	c.send(100)
	frozen := f.Spawn(enginetest.Child{UntilEnd: true, Point: f.kind.FreezeAt, Nth: 1, Signal: syscall.SIGSTOP})
	frozen.WaitStopped()
	c.send(100)
	f.Spawn(enginetest.Child{UntilEnd: true}).Wait()
	c.check()
	frozen.Signal(syscall.SIGCONT)
	frozen.Wait()
	c.check()
}

// replacesInOneStep kills a load when it has all its rows, or has put them in place.
func replacesInOneStep(f *feed, point string) {
	steps, mode := []string{"{name: src, source: {file: ids.csv, ports: {id: bigint not null}}}"}, []string(nil)
	if f.kind.Table {
		steps, mode = append(steps, f.target("appended", "src", "mode: append")), []string{"mode: replace"}
	}
	f.define(append(steps, f.target("replaced", "src", mode...),
		`{name: counted, from: src, aggregator: {ports: {id: "MAX(id)"}}}`, f.target("greatest", "counted", mode...))...)
	ports := f.ports("id bigint")
	give := func(first, end int) (rows []Row) {
		f.WriteFile("ids.csv", "id\n"+strings.Join(enginetest.Numbered("%d\n", first, end), ""))
		for id := first; id < end; id++ {
			rows = append(rows, Row{"id": fmt.Sprint(id)})
		}
		return rows
	}
	before := give(0, 3)
	f.Run()
	after := give(2, 300)
	if f.Spawn(enginetest.Child{Point: point, Nth: 1, Signal: syscall.SIGKILL}).WaitKilled(); point == "loaded" {
		f.expect("replaced", ports, before)
	}
	f.Spawn(enginetest.Child{}).Wait()
	f.expect("replaced", ports, after)
	if f.expect("greatest", ports, after[len(after)-1:]); f.kind.Table {
		f.expect("appended", ports, append(before, after...))
	}
}
