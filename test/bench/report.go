package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const (
	// costlyFactor is how many times its group's median a row may cost a byte before it needs a reason.
	costlyFactor = 3
)

var (
	english      = message.NewPrinter(language.English)
	engineOrder  = []string{streamerName, flinkName, kafkaEngineName, psqlName}
	engineTitles = map[string]string{streamerName: "streamer", flinkName: "Flink", kafkaEngineName: "Kafka engine", psqlName: "psql"}
)

// report prints the tables of docs/speed.md that the results have rows for.
func report(out io.Writer, r results) error {
	groups, err := readGroups()
	if err != nil {
		return err
	}
	for _, t := range r.tables(groups) {
		if len(t.rows) > 0 {
			fmt.Fprintf(out, "\n%s", t.markdown(true))
		}
	}
	return nil
}

func (r results) tables(groups []group) []grid {
	plain, nexmark := r.contests()
	tables := []grid{comparisonTable("compare", plain), comparisonTable("nexmark", nexmark), r.freshnessTable(), r.recoveryTable(), r.quietTable()}
	if mean := geometricMean(nexmark); mean > 0 {
		tables[1].add("Geometric mean", "", "", "", english.Sprintf("**%.1fx**", mean), "", "", "", "")
	}
	if len(r.Queries) > 0 {
		tables = append(tables, r.queriesTable())
	}
	for _, g := range groups {
		tables = append(tables, r.wideTable(g))
	}
	return tables
}

// A grid is a table, whose name is that of its place in docs/speed.md.
type grid struct {
	name    string
	columns []string // a heading that ends in > is aligned right
	rows    [][]string
}

func (g *grid) add(cells ...string) { g.rows = append(g.rows, cells) }

// markdown can pad the cells, for a terminal.
func (g grid) markdown(padded bool) string {
	var headings, rules []string
	widths := make([]int, len(g.columns))
	for i, column := range g.columns {
		heading, right := strings.CutSuffix(column, ">")
		headings, rules = append(headings, heading), append(rules, "---")
		if padded {
			widths[i] = utf8.RuneCountInString(heading)
			for _, row := range g.rows {
				widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
			}
		}
		if right {
			rules[i] = "--:"
		} else if widths[i] = -widths[i]; i == len(widths)-1 {
			widths[i] = 0
		}
	}
	var text strings.Builder
	for _, row := range slices.Concat([][]string{headings, rules}, g.rows) {
		for i, cell := range row {
			fmt.Fprintf(&text, "| %*s ", widths[i], cell)
		}
		text.WriteString("|\n")
	}
	return text.String()
}

// A contest is the engines that ran one workload, in engineOrder.
type contest []comparison

func (r results) contests() (plain, nexmark []contest) {
	for _, w := range workloads {
		c := slices.DeleteFunc(slices.Clone(r.Comparisons), func(c comparison) bool { return c.Workload != w.name })
		slices.SortFunc(c, func(a, b comparison) int {
			return cmp.Compare(slices.Index(engineOrder, a.Engine), slices.Index(engineOrder, b.Engine))
		})
		switch {
		case len(c) == 0:
		case w.inNexmark():
			nexmark = append(nexmark, c)
		default:
			plain = append(plain, c)
		}
	}
	return plain, nexmark
}

// ratio is streamer's rate over that of the fastest peer, or 0 if either is missing.
func (c contest) ratio() float64 {
	if c[0].Engine != streamerName || len(c) == 1 {
		return 0
	}
	fastest := slices.MaxFunc(c[1:], func(a, b comparison) int { return cmp.Compare(a.rate(), b.rate()) })
	return c[0].rate() / fastest.rate()
}

// geometricMean is 0 unless every contest has a ratio.
func geometricMean(contests []contest) float64 {
	if len(contests) == 0 {
		return 0
	}
	product := 1.0
	for _, c := range contests {
		product *= c.ratio()
	}
	return math.Pow(product, 1/float64(len(contests)))
}

func comparisonTable(name string, contests []contest) grid {
	g := grid{name: name, columns: []string{
		"Workload", "Records × runs>", "Engine", "Records a second>", "Ratio>", "Own CPU, s>", "Kafka's, s>", "ClickHouse's, s>", "Peak MB>",
	}}
	for _, engines := range contests {
		for i, c := range engines {
			workload, ratio, own := "", "", english.Sprintf("%.1f", c.CPU)
			if i == 0 {
				workload = "`" + c.Workload + "`"
				if engines.ratio() > 0 {
					ratio = english.Sprintf("**%.1fx**", engines.ratio())
				}
			}
			if c.Engine == kafkaEngineName {
				own = ""
			}
			g.add(workload, fmt.Sprint(count(c.Records), " × ", c.Runs), engineTitles[c.Engine], roundRate(c.rate()), ratio,
				own, english.Sprintf("%.1f", c.KafkaCPU), english.Sprintf("%.1f", c.ClickHouseCPU), english.Sprintf("%.0f", c.PeakMB))
		}
	}
	return g
}

func roundRate(rate float64) string { return english.Sprintf("%.0f", math.Round(rate/1000)*1000) }

func count(records int) string {
	if records >= 1e6 && records%1e5 == 0 {
		return fmt.Sprint(float64(records)/1e6, "M")
	}
	return english.Sprint(records)
}

func (r results) freshnessTable() grid {
	g := grid{name: "freshness", columns: []string{"Setting", "Records>", "p50, s>", "p99, s>", "Longest, s>", "Own cores>", "Peak MB>"}}
	for _, f := range r.Freshness {
		g.add(f.Setting, count(f.Records), fmt.Sprintf("%.2f", f.P50), fmt.Sprintf("**%.2f**", f.P99), fmt.Sprintf("%.2f", f.Max),
			fmt.Sprintf("%.2f", f.Cores), english.Sprintf("%.0f", f.PeakMB))
	}
	return g
}

func (r results) recoveryTable() grid {
	g := grid{name: "recovery", columns: []string{"Event", "State, MB>", "Records a second>", "Writing again, s>", "Lag gone, s>", "Peak MB>"}}
	for _, c := range r.Recoveries {
		g.add(c.Event, english.Sprint(c.StateMB), english.Sprint(c.Rate),
			fmt.Sprintf("**%.1f**", c.Writing), fmt.Sprintf("%.1f", c.CaughtUp), english.Sprintf("%.0f", c.PeakMB))
	}
	return g
}

func (r results) queriesTable() grid {
	g := grid{name: "queries", columns: []string{"Table", "Query", "Records>", "Created, ms>", "Tuned, ms>", "Ratio>"}}
	for _, q := range r.Queries {
		g.add(q.Table, q.Query, count(q.Records), fmt.Sprintf("%.1f", q.Created), fmt.Sprintf("%.1f", q.Tuned), fmt.Sprintf("**%.2fx**", q.Created/q.Tuned))
	}
	return g
}

// nanosAByte leaves out what a run costs whatever its size. It is 0 if the two sizes are the same.
func (w wideResult) nanosAByte() float64 {
	if w.Large.Bytes <= w.Small.Bytes {
		return 0
	}
	return max(w.Large.CPU-w.Small.CPU, 0) * 1e9 / float64(w.Large.Bytes-w.Small.Bytes)
}

func (r results) wideTable(of group) grid {
	g := grid{name: of.name, columns: []string{
		strings.ToUpper(of.name[:1]) + of.name[1:], "1,000 rows: s>", "CPU s>", "Peak MB>",
		"Rows>", "Input MB>", "s>", "CPU s>", "CPU ns a byte>", "Peak MB>", "Why it costs more",
	}}
	var rows []row
	var found []wideResult
	var costs []float64
	for _, chain := range of.chains {
		for _, row := range chain.rows() {
			if i := slices.IndexFunc(r.Wide, func(w wideResult) bool { return w.Row == of.key(row) }); i >= 0 {
				if rows, found = append(rows, row), append(found, r.Wide[i]); !row.Constant {
					costs = append(costs, r.Wide[i].nanosAByte())
				}
			}
		}
	}
	for i, w := range found {
		input, perByte, reason := "", "", ""
		if !rows[i].Constant {
			input, perByte = english.Sprintf("%.0f", megabytes(w.Large.Bytes)), english.Sprintf("%.1f", w.nanosAByte())
			if w.nanosAByte() > costlyFactor*median(costs) {
				perByte, reason = "**"+perByte+"**", cmp.Or(rows[i].Reason, "Not known")
			}
		}
		g.add(rows[i].Name, fmt.Sprintf("%.2f", w.Small.Seconds), fmt.Sprintf("%.2f", w.Small.CPU), english.Sprintf("%.0f", w.Small.PeakMB),
			count(w.Large.Records), input, fmt.Sprintf("%.1f", w.Large.Seconds), fmt.Sprintf("%.1f", w.Large.CPU), perByte,
			english.Sprintf("%.0f", w.Large.PeakMB), reason)
	}
	return g
}
