package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/lineage"
	"streamer/internal/lineage/rerun"
	"streamer/sinks"
	"streamer/topology"
)

// A re-run shares the feed's memory and cores, so it gets less than streamer trace does.
const traceLimit = time.Minute

var traceBounds = rerun.Options{Records: 10, Scan: 200_000}

type lineageReply struct {
	// Row is the table's, and More is true if others match too.
	Row    lineage.Row   `json:"row,omitempty"`
	More   bool          `json:"more,omitempty"`
	Groups []rerun.Group `json:"groups,omitempty"`
	rerun.Tree
	Notes   []string `json:"notes,omitempty"`
	TraceID string   `json:"trace_id"`
	// Jaeger is the trace's page, or else Unsent says why there is none.
	Jaeger string `json:"jaeger,omitempty"`
	Unsent string `json:"unsent,omitempty"`
}

// lineage traces the record that at names, or else the first row of step's table in which each column has its value.
func (c *Console) lineage(r request) (reply lineageReply, err error) {
	ctx, done, err := alone(r, c.tracing, traceLimit)
	if err != nil {
		return reply, err
	}
	defer done()
	runner, err := rerun.New(ctx, r.plan.Topology, c.services, traceBounds)
	var found *rerun.Lineage
	if at := r.FormValue("at"); err == nil && at != "" {
		found, err = reply.traceRecord(ctx, runner, at)
	} else if err == nil {
		found, err = reply.traceRow(ctx, runner, r)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return reply, errors.New("the trace takes too long to run beside the feed; use streamer trace")
	case errors.As(err, new(rerun.Mistake)):
		return reply, refusal{http.StatusBadRequest, errors.New(strings.TrimPrefix(err.Error(), "--where: "))}
	case err != nil:
		return reply, err
	}
	reply.Tree, reply.Groups, reply.Notes = found.Tree(reply.TraceID), found.Groups, found.Notes
	reply.hide(r.secrets)
	if page, err := c.options.SendTrace(found.Spans); err != nil {
		reply.Unsent = r.secrets.hide(err.Error())
	} else if link, err := url.Parse(page + reply.TraceID); err != nil || link.Scheme != "http" && link.Scheme != "https" {
		reply.Unsent = "STREAMER_JAEGER must be an http:// or https:// address"
	} else {
		link.User = nil
		reply.Jaeger = link.String()
	}
	return reply, nil
}

func (reply *lineageReply) traceRecord(ctx context.Context, runner *rerun.Runner, at string) (*rerun.Lineage, error) {
	place, ok := lineage.ParsePlace(strings.TrimSpace(at))
	if !ok {
		return nil, refuse(http.StatusBadRequest, "a record is named as TOPIC:PARTITION:OFFSET, such as orders:0:17")
	}
	found, err := runner.Record(ctx, place)
	if err == nil {
		reply.TraceID = found.TraceID("")
	}
	return found, err
}

func (reply *lineageReply) traceRow(ctx context.Context, runner *rerun.Runner, r request) (*rerun.Lineage, error) {
	i := slices.IndexFunc(r.plan.Targets, func(t *topology.Target) bool {
		_, traceable := t.Sink.(sinks.Table)
		return traceable && t.Node.Step == r.FormValue("step")
	})
	columns, values := r.Form["column"], r.Form["value"]
	if i < 0 || len(columns) != len(values) {
		return nil, refuse(http.StatusBadRequest, "name a record, or a step that writes a table and a value for each column")
	}
	table := r.plan.Targets[i].Name()
	where, err := condition(r.plan.Targets[i].Input.Written(), columns, values, batch.NewZone(r.plan.Zone))
	if err != nil {
		return nil, refusal{http.StatusBadRequest, err}
	}
	rows, more, err := runner.Find(ctx, table, where, 1)
	if err != nil {
		return nil, err
	} else if len(rows) == 0 {
		return nil, refusal{http.StatusNotFound, fmt.Errorf("%s has no such row; to see why a record did not arrive, trace the record", table)}
	}
	found, err := runner.Row(ctx, rows[0])
	if err == nil {
		reply.Row, reply.More, reply.TraceID = rows[0].Values, more, found.TraceID(table)
	}
	return found, err
}

// condition returns the SQL for columns having values. The page sends none, as a subquery could read whatever the feed's ClickHouse user can.
func condition(ports batch.Schema, columns, values []string, zone *batch.Zone) (string, error) {
	terms := []string{"1"}
	for i, name := range columns {
		port := ports.Index(name)
		if port < 0 {
			return "", fmt.Errorf("the step writes no column %q", name)
		}
		parsed := batch.NewColumn(ports[port].Type)
		if failure := parsed.AppendParsed([]byte(values[i]), zone); failure != nil {
			return "", fmt.Errorf("%s: %w", name, failure)
		}
		literal := clickhouse.QuoteString(string(parsed.AppendText(nil, 0)))
		if parsed.Type.Kind == batch.Timestamp { // ClickHouse reads no zone in a constant
			literal = fmt.Sprintf("fromUnixTimestamp64Micro(toInt64(%d))", parsed.Ints[0])
		}
		terms = append(terms, clickhouse.QuoteName(ports[port].Name)+" = "+literal)
	}
	return strings.Join(terms, " AND "), nil
}

func (reply *lineageReply) hide(s *secrets) {
	reply.Row = s.hideInRow(reply.Row)
	for i := range reply.Groups {
		reply.Groups[i].Group = s.hideInRow(reply.Groups[i].Group)
	}
	for i, note := range reply.Notes {
		reply.Notes[i] = s.hide(note)
	}
	hideInBranches(s, reply.Roots)
	hideInBranches(s, reply.Summed)
}

func hideInBranches(s *secrets, branches []rerun.Branch) {
	for i := range branches {
		branch := &branches[i]
		branch.Outcome = s.hide(branch.Outcome)
		for j, row := range branch.Changed {
			branch.Changed[j] = s.hideInRow(row)
		}
		hideInBranches(s, branch.Children)
	}
}
