package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"streamer/internal/engine"
	"streamer/internal/engine/flow"
	"streamer/operators"
	"streamer/schemas"
	"streamer/topology"
)

// totals is a run's rows over all steps.
type totals struct {
	Topology    string  `json:"topology"`
	Read        int64   `json:"read"`
	Written     int64   `json:"written"`
	Deleted     int64   `json:"deleted"`
	Filtered    int64   `json:"filtered"`
	Rejected    int64   `json:"rejected"`
	DeadLetters int64   `json:"dead_letters"`
	Seconds     float64 `json:"seconds"`
}

func totalsOf(r engine.Report) totals {
	return totals{
		Topology: r.Plan.Name, Read: r.Read(), Written: r.Counts.Total(flow.Written), Deleted: r.Counts.Total(flow.Deleted),
		Filtered: r.Counts.Total(operators.Filtered), Rejected: r.Counts.Total(flow.Rejected), DeadLetters: r.Counts.Total(flow.DeadLetters),
		Seconds: r.Elapsed.Round(time.Millisecond).Seconds(),
	}
}

func (t totals) String() string {
	return english.Sprintf("%d read, %d written, %d deleted, %d filtered, %d rejected", t.Read, t.Written, t.Deleted, t.Filtered, t.Rejected)
}

// reportProgress returns a function for engine.Options.Progress.
func (a *app) reportProgress() func(engine.Report) {
	var last totals
	return func(r engine.Report) {
		now := totalsOf(r)
		if a.json {
			if now.Seconds-last.Seconds >= quietProgress.Seconds() {
				a.log.Info("progress", "totals", now, "lag", r.Lag, "shards", r.Shards, "waiting", r.Waiting)
				last = now
			}
			return
		}
		line := english.Sprintf("%s; %.0f a second, lag %d", now, float64(now.Read-last.Read)/(now.Seconds-last.Seconds), r.Lag)
		if r.Loaded >= 0 {
			line = progressBar(r.Loaded) + " " + now.String()
		}
		if last = now; r.Waiting != "" {
			line += "; waiting for " + r.Waiting
		} else if r.Standby != "" {
			line = "standing by: " + r.Standby
		} else if len(r.Shards) == 0 {
			line = "waiting for shards: other processes hold them, or one that was killed has not timed out yet"
		}
		showProgress(line)
	}
}

func (a *app) summarize(w io.Writer, r engine.Report) error {
	if r.Plan == nil {
		return nil
	}
	clearProgress()
	if r.Undelivered {
		a.log.Warn("some committed rows are not in ClickHouse yet; the next run delivers them")
	}
	all := totalsOf(r)
	if err := a.writeCounts(w, r.Plan.Steps, r.Counts); err != nil {
		return err
	}
	if a.json {
		return writeJSON(w, all)
	}
	fmt.Fprintf(w, "\n%s in %.1f s\n", all, all.Seconds)
	if all.DeadLetters > 0 {
		fmt.Fprintf(w, "%s went to the topic %s\n", deadLetters(all.DeadLetters), r.Plan.DeadLetters)
	}
	return nil
}

// stepCounts is one step's rows. Written is what a target wrote, and what any other step passed on.
type stepCounts struct {
	Step     string           `json:"step"`
	Operator string           `json:"operator"`
	Read     int64            `json:"read"`
	Written  int64            `json:"written"`
	Filtered int64            `json:"filtered"`
	Rejected int64            `json:"rejected"`
	Other    map[string]int64 `json:"other,omitempty"`
}

func countsOf(step *topology.Step, counts flow.Counts) stepCounts {
	other := maps.Clone(counts[step.Name])
	take := func(outcome string) int64 {
		defer delete(other, outcome)
		return other[outcome]
	}
	if take(flow.DeadLetters); step.Traits.Writes {
		take(flow.Out) // a dimension passes rows on too, but counts as a target
	}
	return stepCounts{
		Step: step.Name, Operator: step.Operator, Read: take(flow.In), Written: take(flow.Out) + take(flow.Written),
		Filtered: take(operators.Filtered), Rejected: take(flow.Rejected), Other: other,
	}
}

func (a *app) writeCounts(w io.Writer, steps []*topology.Step, counts flow.Counts) error {
	var lines []stepCounts
	width := len("STEP")
	for _, step := range steps {
		lines, width = append(lines, countsOf(step, counts)), max(width, len(step.Name))
	}
	if a.json {
		return writeJSON(w, lines...)
	}
	table := tabwriter.NewWriter(w, 0, 0, 0, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%-*s\t  READ\t  WRITTEN\t  FILTERED\t  REJECTED\t\n", width, "STEP")
	for _, c := range lines {
		var other []string
		for _, outcome := range slices.Sorted(maps.Keys(c.Other)) {
			if !schemas.IsDrift(outcome) {
				other = append(other, english.Sprintf(" %s %d", outcome, c.Other[outcome]))
			}
		}
		_, _ = english.Fprintf(table, "%s\t  %d\t  %d\t  %d\t  %d\t%s\n", fmt.Sprintf("%-*s", width, c.Step),
			c.Read, c.Written, c.Filtered, c.Rejected, strings.TrimRight(" "+strings.Join(other, ","), " "))
	}
	err := table.Flush()
	for _, c := range lines {
		if drift := schemas.DescribeDrift(c.Other); drift != "" {
			fmt.Fprintf(w, "\nIn %s, %s\n", c.Step, drift)
		}
	}
	return err
}
