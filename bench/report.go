package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// report prints the medians. In results, a workload's peer comes right before streamer.
func report(out io.Writer, results []result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "workload\tengine\trecords/s\tseconds\town CPU s\tKafka CPU s\tClickHouse CPU s\tpeak MB\tspeed to peer\t")
	for i, r := range results {
		ratio := ""
		if i > 0 && results[i-1].workload == r.workload {
			ratio = fmt.Sprintf("%.2fx", results[i-1].seconds()/r.seconds())
		}
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%.2f\t%.2f\t%.2f\t%.2f\t%.0f\t%s\t\n",
			r.workload, r.engine, float64(r.records)/r.seconds(), r.seconds(),
			r.median(func(s sample) float64 { return s.cpu.Seconds() }),
			r.median(func(s sample) float64 { return s.kafkaCPU.Seconds() }),
			r.median(func(s sample) float64 { return s.clickHouseCPU.Seconds() }),
			r.median(func(s sample) float64 { return float64(s.peakBytes) / 1e6 }),
			ratio)
	}
	return table.Flush()
}

func (r result) seconds() float64 {
	return r.median(func(s sample) float64 { return s.elapsed.Seconds() })
}

func (r result) median(of func(sample) float64) float64 {
	var values []float64
	for _, s := range r.samples {
		values = append(values, of(s))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
