package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"time"
)

const resultsVersion = 1

// results are the figures of any number of runs on one machine.
type results struct {
	Version     int          `json:"version"`
	Machine     string       `json:"machine"`
	Comparisons []comparison `json:"compare,omitempty"`
	Freshness   []freshness  `json:"freshness,omitempty"`
	Recoveries  []recovery   `json:"recovery,omitempty"`
	Queries     []queryTimes `json:"queries,omitempty"`
	Quiet       []quietCost  `json:"quiet,omitempty"`
	Wide        []wideResult `json:"wide,omitempty"`
}

// A cost has the medians of the samples of one job.
type cost struct {
	Records       int     `json:"records"`
	Bytes         int64   `json:"bytes,omitempty"`
	Runs          int     `json:"runs"`
	Seconds       float64 `json:"seconds"`
	CPU           float64 `json:"cpu"`
	KafkaCPU      float64 `json:"kafka_cpu,omitempty"`
	ClickHouseCPU float64 `json:"clickhouse_cpu,omitempty"`
	PeakMB        float64 `json:"peak_mb"`
}

// A comparison is one engine on one workload.
type comparison struct {
	Workload string `json:"workload"`
	Engine   string `json:"engine"`
	cost
}

// A freshness has the seconds from produce to visible under one setting.
type freshness struct {
	Setting string  `json:"setting"`
	Records int     `json:"records"`
	P50     float64 `json:"p50"`
	P99     float64 `json:"p99"`
	Max     float64 `json:"max"`
	Cores   float64 `json:"cores"`
	PeakMB  float64 `json:"peak_mb"`
}

// A recovery has the seconds from an event until the feed writes new rows again, and until it has caught up.
type recovery struct {
	Event    string  `json:"event"`
	StateMB  int     `json:"state_mb"`
	Rate     int     `json:"rate"`
	Writing  float64 `json:"writing"`
	CaughtUp float64 `json:"caught_up"`
	PeakMB   float64 `json:"peak_mb"`
}

// A queryTimes has the median milliseconds of one query on a table of streamer's, and on the same rows in a tuned one.
type queryTimes struct {
	Table   string  `json:"table"`
	Query   string  `json:"query"`
	Records int     `json:"records"`
	Created float64 `json:"created"`
	Tuned   float64 `json:"tuned"`
}

// A wideResult is one row of the wide table, at its two sizes.
type wideResult struct {
	Row   string `json:"row"`
	Small cost   `json:"small"`
	Large cost   `json:"large"`
}

func costOf(records int, samples []sample) cost {
	medianOf := func(of func(sample) float64) float64 {
		var values []float64
		for _, s := range samples {
			values = append(values, of(s))
		}
		return thousandths(median(values))
	}
	return cost{
		Records: records, Runs: len(samples),
		Seconds:       medianOf(func(s sample) float64 { return s.elapsed.Seconds() }),
		CPU:           medianOf(func(s sample) float64 { return s.cpu.Seconds() }),
		KafkaCPU:      medianOf(func(s sample) float64 { return s.kafkaCPU.Seconds() }),
		ClickHouseCPU: medianOf(func(s sample) float64 { return s.clickHouseCPU.Seconds() }),
		PeakMB:        medianOf(func(s sample) float64 { return megabytes(s.peakBytes) }),
	}
}

func (c cost) rate() float64 { return float64(c.Records) / c.Seconds }

func median(values []float64) float64 {
	values = slices.Sorted(slices.Values(values))
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func thousandths(x float64) float64   { return math.Round(x*1000) / 1000 }
func seconds(d time.Duration) float64 { return thousandths(d.Seconds()) }
func megabytes(bytes int64) float64   { return math.Round(float64(bytes) / 1e6) }

// addComparison also drops the workload's figures at other sizes, with which no ratio would hold.
func (r *results) addComparison(c comparison) {
	r.Comparisons = append(slices.DeleteFunc(r.Comparisons, func(old comparison) bool {
		return old.Workload == c.Workload && (old.Engine == c.Engine || old.Records != c.Records)
	}), c)
}

func (r *results) addFreshness(f freshness) {
	r.Freshness = append(slices.DeleteFunc(r.Freshness, func(old freshness) bool { return old.Setting == f.Setting }), f)
}

func (r *results) addRecovery(c recovery) {
	r.Recoveries = append(slices.DeleteFunc(r.Recoveries, func(old recovery) bool { return old.Event == c.Event }), c)
}

func (r *results) addQuery(q queryTimes) {
	r.Queries = append(slices.DeleteFunc(r.Queries, func(old queryTimes) bool { return old.Table == q.Table && old.Query == q.Query }), q)
}

func (r *results) addWide(w wideResult) {
	r.Wide = append(slices.DeleteFunc(r.Wide, func(old wideResult) bool { return old.Row == w.Row }), w)
}

func readResults(path string) (r results, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	if r.Version != resultsVersion {
		return r, fmt.Errorf("%s has version %d, not %d: delete it, or name another file", path, r.Version, resultsVersion)
	}
	return r, nil
}

// A book has this run's figures, and saves each one at once, so that a run that is cut short keeps what it has.
type book struct {
	taken results
	path  string // empty if nothing is saved
	saved results
}

func openBook(path string) (*book, error) {
	machine, err := describeMachine()
	if err != nil {
		return nil, err
	}
	empty := results{Version: resultsVersion, Machine: machine}
	b := &book{taken: empty, path: path, saved: empty}
	switch saved, err := readResults(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case saved.Machine != machine:
		return nil, fmt.Errorf("%s is from %s, and this machine has %s: delete it, or name another file", path, saved.Machine, machine)
	default:
		b.saved = saved
	}
	return b, nil
}

func (b *book) record(add func(*results)) error {
	if add(&b.taken); b.path == "" {
		return nil
	}
	add(&b.saved)
	text, err := json.MarshalIndent(b.saved, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(b.path, append(text, '\n'), 0o644)
}

var (
	processorName = regexp.MustCompile(`model name\s*: (.*)`)
	memoryTotal   = regexp.MustCompile(`MemTotal:\s*(\d+) kB`)
)

func describeMachine() (string, error) {
	processors, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return "", err
	}
	memory, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return "", err
	}
	model := runtime.GOARCH // Linux names no model on ARM.
	if match := processorName.FindSubmatch(processors); match != nil {
		model = string(match[1])
	}
	kilobytes, err := strconv.ParseFloat(string(memoryTotal.FindSubmatch(memory)[1]), 64)
	return fmt.Sprintf("%d cores (%s) and %.0f GB", runtime.NumCPU(), model, math.Ceil(kilobytes/(1<<20))), err
}
