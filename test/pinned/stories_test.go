package pinned

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

// story is the life of one deployment.
type story struct {
	feed string // in testdata/feeds
	// before is played with the release, and after with today's binary.
	before, after func(*deployment)
	// generation is the infix of the internal topics at the end.
	generation string
}

var stories = map[string]story{
	"state":    {feed: "steps", before: stopCleanly, after: runOn},
	"exchange": {feed: "steps", before: stopWithRowsInExchange, after: runOn},
	"outbox":   {feed: "targets", before: dieWithRowsInOutbox, after: runOn},
	"queue":    {feed: "queue", before: stopWithRowsWaiting, after: runOn},
	"load":     {feed: "load", before: failInSecondLoad, after: resumeLoad},
	"ledger":   {feed: "sales", before: rebuildReplayAndRedrive, after: redriveAndReplay, generation: ".g1"},
	"rebuild":  {feed: "sales", before: interrupt(".g1", "--rebuild"), after: resume("--rebuild"), generation: ".g1"},
	"range":    {feed: "sales", before: interrupt(".replay-1", "--from", "earliest"), after: resume("--from", "earliest")},
}

func runOn(d *deployment) {
	d.produceMore()
	d.succeed("run", "--until-end")
}

// The records expire, so only the stored state can give the answer.
func stopCleanly(d *deployment) {
	runOn(d)
	runOn(d)
	d.expireSources()
}

// The shards' only commit is their last, so neither reads what the other sends.
func stopWithRowsInExchange(d *deployment) {
	runOn(d)
	d.produceMore()
	run := d.with("COMMIT_EVERY=1h").start("run")
	time.Sleep(10 * time.Second) // nothing shows that they have read the records; the wait below checks it
	run.stop(syscall.SIGTERM)
	d.awaitCheckpoints("", func(shard int, checkpoint gjson.Result) bool {
		return checkpoint.Get("lag").Int() == 0 && d.recordsFrom(d.name+".exchange", shard, checkpoint.Get("exchange").Int()) > 5
	})
}

// Each shard's first block lands, though no reply says so, and the others do not.
func dieWithRowsInOutbox(d *deployment) {
	runOn(d)
	d.produceMore()
	address, landed := d.loseInsertReplies()
	run := d.with("STREAMER_CLICKHOUSE=" + address).start("run")
	d.await("two inserts", func() bool { return landed.Load() >= 2 })
	time.Sleep(time.Second) // for further commits
	run.stop(syscall.SIGKILL)
	d.awaitCheckpoints("", func(_ int, checkpoint gjson.Result) bool {
		return checkpoint.Get("outboxed").Int() > checkpoint.Get("delivered").Int()
	})
}

func stopWithRowsWaiting(d *deployment) {
	d.produceMore()
	run := d.start("run")
	d.awaitCheckpoints("", func(_ int, checkpoint gjson.Result) bool {
		return checkpoint.Get("queued").Bool() && checkpoint.Get("lag").Int() == 0
	})
	run.stop(syscall.SIGTERM)
}

func failInSecondLoad(d *deployment) {
	writeLines := func(count int) {
		lines := []string{"id,shop,amount"}
		for id := range count {
			// A file is committed in batches of 2,000 lines, so fillers put the unknown shop in the second.
			lines = append(lines, fmt.Sprintf("%d,%d,%d", id+1, id/45, id*7%11)+strings.Repeat("\n0,0,0", 49))
		}
		d.writeFile("lines.csv", strings.Join(lines, "\n")+"\n")
	}
	writeLines(20)
	d.succeed("run")
	writeLines(70)
	if run := d.start("run"); run.wait() != 1 {
		d.t.Fatalf("the load was to fail at the unknown shop:\n%s", run.output())
	}
	d.awaitCheckpoints("", func(_ int, checkpoint gjson.Result) bool {
		return checkpoint.Get("load.appended").Bool() && !checkpoint.Get("load.done").Bool()
	})
}

func resumeLoad(d *deployment) {
	d.query("INSERT INTO shops VALUES (1, 'south')")
	d.succeed("run")
}

// The oldest letter is never settled, so the settled ones stay in the topic and only the ledger tells them apart.
func rebuildReplayAndRedrive(d *deployment) {
	d.produceUnreadable()
	runOn(d)
	d.succeed("replay", "--rebuild")
	runOn(d)
	d.succeed("replay", "--from", "0:5,1:5", "--to", "0:25,1:25")
	d.query("INSERT INTO kinds VALUES ('B', 'books')")
	d.succeed("dlq redrive", "--code", "lookup_miss")
}

func redriveAndReplay(d *deployment) {
	mendAndRedrive(d)
	if wrong := d.differences("sales"); wrong != "" {
		d.t.Errorf("after the redrive: %s", wrong)
	}
	d.succeed("replay", "--from", "0:15,1:15")
}

func mendAndRedrive(d *deployment) {
	d.query("INSERT INTO kinds SELECT * FROM values(('B', 'books'), ('C', 'cards')) WHERE c1 NOT IN (SELECT kind FROM kinds)")
	runOn(d)
	d.succeed("dlq redrive", "--code", "lookup_miss")
	if left := d.succeed("dlq list"); strings.Contains(left, "lookup_miss") || !strings.Contains(left, "decode") {
		d.t.Errorf("only the unreadable records should have letters left:\n%s", left)
	}
}

// interrupt stops a replay halfway. Its topics have the given infix.
func interrupt(infix string, flags ...string) func(*deployment) {
	return func(d *deployment) {
		d.produceUnreadable()
		runOn(d)
		runOn(d)
		replay := d.start("replay", append(flags, "--rate", "10")...)
		d.awaitCheckpoints(infix, func(_ int, checkpoint gjson.Result) bool { return checkpoint.Get("delivered").Int() > 0 })
		if status := replay.stop(syscall.SIGTERM); status != 1 {
			d.t.Fatalf("the replay was not interrupted:\n%s", replay.output())
		}
	}
}

func resume(flags ...string) func(*deployment) {
	return func(d *deployment) {
		if output := d.succeed("replay", append(flags, "--json")...); !strings.Contains(output, `"resumed":true`) {
			d.t.Errorf("the replay began again:\n%s", output)
		}
		mendAndRedrive(d)
	}
}
