package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"streamer/internal/connect"
	"streamer/internal/lineage"
	"streamer/internal/lineage/rerun"
	"streamer/topology"
)

// mostTraced bounds --rows and --records.
const mostTraced = 100

type traceFlags struct {
	topologyFlags
	rerun.Options
	table, where, at string
	rows             int
}

func (a *app) trace() *cobra.Command {
	var flags traceFlags
	cmd := &cobra.Command{
		Use:   "trace TOPOLOGY",
		Short: "Show where a warehouse row came from, or where a record went",
		Long: `Fetch a row's source records, run them again in memory with today's logic, and print each step that they take.
Any row can be traced, sampled or not. The spans are also sent to the collector, labelled as a re-run.
Nothing else is changed.`,
		Example: "  streamer trace sales.yaml --table fact_orders --where 'order_id = 1007'\n  streamer trace sales.yaml --at orders:0:17",
		Args:    takes(aTopology),
		RunE: func(cmd *cobra.Command, args []string) error {
			place, err := flags.check()
			if err != nil {
				return wrongCall{err}
			}
			return flags.connected(args[0], func(t *topology.Topology, services *connect.Services) error {
				runner, err := rerun.New(cmd.Context(), t, services, flags.Options)
				if err != nil {
					return err
				}
				traces, err := a.findTraces(cmd.Context(), runner, &flags, place)
				return errors.Join(a.showTraces(cmd.OutOrStdout(), t, traces), err)
			})
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&flags.table, "table", "", "trace rows of this `table`")
	cmd.Flags().StringVar(&flags.where, "where", "", "the rows that meet this `condition`, in ClickHouse's SQL")
	cmd.Flags().StringVar(&flags.at, "at", "", "trace the record at `TOPIC:PARTITION:OFFSET`, or STEP:0:LINE of a file")
	cmd.Flags().IntVar(&flags.rows, "rows", 3, "trace at most this `many` of the table's rows")
	cmd.Flags().IntVar(&flags.Records, "records", 10, "trace at most this `many` of an aggregate's records, or of a row's matches")
	cmd.Flags().Int64Var(&flags.Scan, "scan", 2_000_000, "read at most this `many` records for steps with state")
	return cmd
}

func (f *traceFlags) check() (lineage.Place, error) {
	place, ok := lineage.ParsePlace(f.at)
	switch {
	case f.at == "" && (f.table == "" || strings.TrimSpace(f.where) == ""), f.at != "" && f.table+f.where != "":
		return place, errors.New("trace needs either --table TABLE with --where CONDITION, or --at TOPIC:PARTITION:OFFSET")
	case min(f.rows, f.Records) < 1 || max(f.rows, f.Records) > mostTraced:
		return place, fmt.Errorf("--rows and --records are from 1 to %d", mostTraced)
	case f.Scan < 1:
		return place, errors.New("--scan is at least 1")
	case f.at != "" && !ok:
		return place, fmt.Errorf("--at takes TOPIC:PARTITION:OFFSET, such as orders:0:17, not %q", f.at)
	}
	return place, nil
}

// tracedRow is one answer of the trace command.
type tracedRow struct {
	Table   string         `json:"table,omitempty"`
	Row     lineage.Row    `json:"row,omitempty"`
	TraceID string         `json:"trace_id"`
	Jaeger  string         `json:"jaeger,omitempty"`
	Groups  []rerun.Group  `json:"groups,omitempty"`
	Spans   []lineage.Span `json:"spans"`
	Notes   []string       `json:"notes,omitempty"`

	tree rerun.Tree
}

func newTracedRow(table string, row lineage.Row, found *rerun.Lineage) tracedRow {
	id := found.TraceID(table)
	return tracedRow{Table: table, Row: row, TraceID: id, Groups: found.Groups, Spans: found.Spans, Notes: found.Notes, tree: found.Tree(id)}
}

// findTraces returns those that it has, also with an error.
func (a *app) findTraces(ctx context.Context, runner *rerun.Runner, flags *traceFlags, place lineage.Place) (traces []tracedRow, err error) {
	if flags.at != "" {
		found, err := runner.Record(ctx, place)
		if err != nil {
			return nil, err
		}
		return []tracedRow{newTracedRow("", nil, found)}, nil
	}
	rows, more, err := runner.Find(ctx, flags.table, flags.where, flags.rows)
	if len(rows) == 0 {
		return nil, cmp.Or(err,
			fmt.Errorf("no row of %s meets the condition; to see why a record did not arrive, use --at TOPIC:PARTITION:OFFSET", flags.table))
	}
	if more {
		a.say(fmt.Sprintf("More rows meet the condition than --rows, which is %d.", flags.rows))
	}
	for _, row := range rows {
		if found, failure := runner.Row(ctx, row); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", printable(row.Values.String()), failure))
		} else {
			traces = append(traces, newTracedRow(flags.table, row.Values, found))
		}
	}
	return traces, err
}

func (a *app) showTraces(w io.Writer, t *topology.Topology, traces []tracedRow) error {
	if len(traces) == 0 {
		return nil
	}
	var spans []lineage.Span
	for _, traced := range traces {
		spans = append(spans, traced.Spans...)
	}
	page, unsent := sendTraces(t, spans)
	for i, traced := range traces {
		if unsent == nil {
			traced.Jaeger = page + traced.TraceID
		}
		if a.json {
			if err := writeJSON(w, traced); err != nil {
				return err
			}
			continue
		}
		if i > 0 {
			fmt.Fprintln(w)
		}
		writeTree(w, traced)
	}
	if unsent != nil {
		a.say("The trace was not sent to Jaeger: " + unsent.Error())
	}
	return nil
}

// sendTraces returns the address that, with a trace's id at its end, shows the trace in Jaeger.
func sendTraces(t *topology.Topology, spans []lineage.Span) (page string, err error) {
	exporter, err := newExporter(t, nil)
	if exporter == nil {
		return "", cmp.Or(err, errors.New("connections.otlp or STREAMER_OTLP is off"))
	}
	for _, span := range spans {
		exporter.Send(span)
	}
	if err = exporter.Close(requestTimeout); err != nil && t.Connections.UsualCollector() {
		return "", errors.New("no collector answers at localhost:4318; start one, or set OTEL_EXPORTER_OTLP_ENDPOINT")
	}
	return jaegerPage(t) + "/trace/", err
}

// jaegerPage is STREAMER_JAEGER, or else Jaeger's usual port on the collector's host.
func jaegerPage(t *topology.Topology) string {
	if page := os.Getenv("STREAMER_JAEGER"); page != "" {
		return strings.TrimSuffix(page, "/")
	}
	collector, _ := url.Parse(t.Connections.OTLP.URL.Value)
	return "http://" + net.JoinHostPort(collector.Hostname(), "16686")
}
