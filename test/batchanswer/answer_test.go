// Package batchanswer tests that a stream gives the batch answer. Each case is a random topology,
// drawn together with the same logic as SQL, which ClickHouse runs over all of the input.
package batchanswer

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/batch"
	"streamer/internal/command/replay"
	"streamer/internal/engine/preview"
	"streamer/test/enginetest"
	"streamer/test/testenv/services"
	"streamer/topology"
)

var (
	firstSeed    = flag.Uint64("seed", 1, "the first case")
	previewCases = flag.Uint64("cases", 170, "how many cases to run in memory")
	liveCases    = flag.Uint64("live", 4, "how many cases to run from topics into tables")
	having       = flag.String("having", "", "draw only topologies that have this text, such as restate")
)

func TestMain(m *testing.M) { services.Main(m) }

// schedules is how many ways each case is cut into shards, batches, commits and crashes.
const schedules = 6

func TestPreview(t *testing.T) {
	database := services.ClickHouse(t)
	for seed := *firstSeed; seed < *firstSeed+*previewCases; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			c, plan := drawPlanned(t, seed, false)
			check := &previewCheck{t: t, testCase: c, plan: plan, seed: seed, database: database}
			if wrong, problem := check.firstWrong(c.targets); problem != "" {
				check.report(wrong, problem)
			}
		})
	}
}

func TestLive(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*liveCases; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			c, _ := drawPlanned(t, seed, true)
			shards := 1 + c.IntN(3)
			yaml := fmt.Sprintf("commit_rows: %d\ncommit_every: 50ms\n%s", pick(c, 10, 40, 1000), c.yaml())
			// With tiny memory, every page goes to disk after each batch, and the next run starts from the copy there.
			yaml = pick(c, "", "state_memory: 1KB\n", "state_memory: 200KB\n") + yaml
			f := enginetest.New(t, fmt.Sprintf("shards: %d\n%s", shards, yaml))
			var topics []*enginetest.Topic
			for _, in := range c.inputs {
				topics = append(topics, f.Topic(in.topic, in.partitions))
			}
			// Each run restores the last one's state, often on other shards. Records of one time are ordered as in a preview.
			const runs = 3
			produced, history := time.Now(), []int{shards}
			for run := range runs {
				if run > 0 && !c.oneIn(4) {
					shards = 1 + c.IntN(5)
					f.Edit(fmt.Sprintf("shards: %d\n%s", shards, yaml))
					loaded, connected := f.Open()
					_, err := replay.Deploy(t.Context(), loaded, connected, replay.Options{}, nil)
					f.Must(err)
					history = append(history, shards)
				}
				for i, in := range c.inputs {
					var records []*kgo.Record
					from, to := run*len(in.records)/runs, (run+1)*len(in.records)/runs
					if in.early {
						from, to = min(run, 1)*len(in.records), len(in.records)
					}
					for _, r := range in.records[from:to] {
						key, value := in.message(r)
						records = append(records, &kgo.Record{Partition: int32(r.partition), Key: key, Value: value, Timestamp: produced})
					}
					topics[i].SendRecords(records...)
				}
				// The few rows of one run may all be drawn to fail.
				if report, err := f.Try(); err != nil && !strings.HasPrefix(err.Error(), "every row failed") {
					t.Fatalf("%v, after %v\n%s", err, report.Counts, yaml)
				}
			}
			for _, target := range c.targets {
				got := f.Query(prefixed("SELECT", each(target.columns, tableColumn)...) +
					" FROM " + strings.TrimSuffix(target.step, ".table") + " FORMAT CSV")
				if problem := difference(target, readRows(got), expected(t, f.Database, c, target)); problem != "" {
					t.Fatalf("%s\nwith the shards %v:\n%s\n%s", problem, history, yaml, c.sql(target))
				}
			}
		})
	}
}

func tableColumn(c column) string {
	if c.kind == instant {
		return "toUnixTimestamp64Micro(`" + c.port + "`)"
	}
	return "`" + c.port + "`"
}

var foreseenRefusal = regexp.MustCompile("no window would ever close|which row to rewrite|no key by which a delete could find")

// drawPlanned draws until it has a case whose windows can close, and whose restated facts have keys. Any other refusal is a failure.
func drawPlanned(t *testing.T, seed uint64, live bool) (*testCase, *topology.Plan) {
	random, path := rand.New(rand.NewPCG(seed, 0)), filepath.Join(t.TempDir(), "drawn.yaml")
	empty := filepath.Join(filepath.Dir(path), "empty.csv")
	if err := os.WriteFile(empty, []byte("g,s,v,d,valid_from,valid_to,version\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for {
		c := drawCase(random, live)
		if !strings.Contains(c.yaml(), *having) {
			continue
		}
		if err := os.WriteFile(path, []byte("name: drawn\n"+c.yaml()), 0o600); err != nil {
			t.Fatal(err)
		}
		loaded, err := topology.Load(path, topology.Options{Getenv: func(name string) string { return map[string]string{"NAME": "drawn"}[name] }})
		var plan *topology.Plan
		if err == nil {
			catalog := topology.Catalog{Inputs: map[string]string{}}
			for _, lookup := range c.blind {
				catalog.Inputs[lookup] = empty
			}
			plan, err = loaded.Plan(t.Context(), catalog)
		}
		if err == nil {
			return c, plan
		} else if !foreseenRefusal.MatchString(err.Error()) {
			t.Fatalf("%v\n%s", err, c.yaml())
		}
	}
}

type previewCheck struct {
	*testCase
	t        *testing.T
	plan     *topology.Plan
	seed     uint64
	database string
}

// firstWrong returns the first relation that differs from its SQL in any schedule, and how.
func (p *previewCheck) firstWrong(relations []relation) (relation, string) {
	var runs []*preview.Results
	var settings []string
	for schedule := range uint64(schedules) {
		options := p.options(relations, schedule)
		setting := fmt.Sprintf("with %d shards and batches of up to %d", options.Shards, options.BatchSize)
		results, err := preview.Run(p.t.Context(), p.plan, options)
		if err != nil {
			p.t.Fatalf("%s: %v\n%s", setting, err, p.yaml())
		}
		runs, settings = append(runs, results), append(settings, setting)
	}
	for _, r := range relations {
		want := expected(p.t, p.database, p.testCase, r)
		for i, results := range runs {
			if problem := difference(r, previewRows(r, results.Rows[r.step]), want); problem != "" {
				return r, settings[i] + ", " + problem
			}
		}
	}
	for i, results := range runs {
		for _, letter := range results.DeadLetters {
			if letter.Message != drawnError && letter.Message != "the event time is NULL" {
				return relations[0], fmt.Sprintf("%s, step %s failed the row %s: %s", settings[i], letter.Step, letter.Row, letter.Message)
			}
		}
	}
	return relation{}, ""
}

func (p *previewCheck) options(shown []relation, schedule uint64) preview.Options {
	chance := rand.New(rand.NewPCG(p.seed, 1+schedule))
	options := preview.Options{
		Show: each(shown, func(r relation) string { return r.step }), Inputs: map[string][]*batch.Batch{},
		Shards: 1 + chance.IntN(4), BatchSize: []int{1, 1, 2, 4, 16, batch.Size}[schedule], Chance: chance,
	}
	for _, source := range p.plan.Sources {
		in := p.inputs[slices.IndexFunc(p.inputs, func(in *input) bool { return in.step == source.Step })]
		var err error
		if options.Inputs[in.step], err = in.batches(source.Ports); err != nil {
			p.t.Fatal(err)
		}
	}
	return options
}

// report goes back to the first step that is wrong, and leaves out records for as long as it stays wrong.
func (p *previewCheck) report(wrong relation, problem string) {
	if earlier, found := p.firstWrong(slices.Concat(p.drawn, p.targets)); found != "" {
		wrong, problem = earlier, found
	}
	for _, in := range p.inputs {
		for size := (len(in.records) + 1) / 2; size > len(in.records)/16; size /= 2 {
			for start := 0; start < len(in.records); {
				all := in.records
				in.records = slices.Concat(all[:start], all[min(start+size, len(all)):])
				if _, found := p.firstWrong([]relation{wrong}); found != "" {
					problem = found
				} else {
					in.records, start = all, start+size
				}
			}
		}
	}
	p.t.Fatalf("%s\n%s\n%s\nrun it again with -run Preview -seed %d -cases 1 -having %q", problem, p.yaml(), p.sql(wrong), p.seed, *having)
}

const null = `\N`

func expected(t *testing.T, database string, c *testCase, r relation) [][]string {
	return readRows(services.Query(t, database, c.sql(r)+" FORMAT CSV"))
}

// readRows splits CSV in which no text holds a comma or a quote.
func readRows(csv string) (rows [][]string) {
	for line := range strings.Lines(csv) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), ","))
	}
	return rows
}

func previewRows(r relation, from *batch.Batch) [][]string {
	rows := make([][]string, from.Len())
	for _, port := range r.columns {
		values := from.Columns[from.Ports.Index(port.port)]
		for row := range rows {
			switch {
			case values.IsNull(row):
				rows[row] = append(rows[row], null)
			case port.kind == instant:
				rows[row] = append(rows[row], strconv.FormatInt(values.Ints[row], 10))
			default:
				rows[row] = append(rows[row], string(values.AppendJSON(nil, row)))
			}
		}
	}
	return rows
}

// difference compares rows in any order, and counts repeats.
func difference(r relation, got, want [][]string) string {
	surplus := map[string]int{}
	for sign, rows := range map[int][][]string{1: got, -1: want} {
		for _, row := range rows {
			surplus[canonical(r, row)] += sign
		}
	}
	var lines []string
	for row, n := range surplus {
		if n != 0 {
			lines = append(lines, fmt.Sprintf("%s  %+d", row, n))
		}
	}
	if slices.Sort(lines); len(lines) == 0 {
		return ""
	}
	return fmt.Sprintf("%s has %d rows and SQL %d; these are too many (+) or too few (-):\n%s\n%s",
		r.step, len(got), len(want), portList(r.columns), strings.Join(lines[:min(len(lines), 20)], "\n"))
}

func canonical(r relation, row []string) string {
	cells := slices.Clone(row)
	for i, cell := range row {
		number, err := strconv.ParseFloat(cell, 64)
		switch {
		case err != nil:
		case r.columns[i].kind == rounded:
			// The odd factor keeps short fractions away from the points at which rounding turns.
			cells[i] = strconv.FormatFloat(number*(1+math.Pi*1e-10)+0, 'g', 8, 64)
		default:
			cells[i] = strconv.FormatFloat(number+0, 'f', -1, 64)
		}
	}
	return strings.Join(cells, ", ")
}
