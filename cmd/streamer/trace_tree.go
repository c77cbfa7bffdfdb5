package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"streamer/lineage"
	"streamer/lineage/rerun"
)

// tree prints the spans of one traced row.
type tree struct {
	w        io.Writer
	children map[string][]*lineage.Span // by span id
}

// writeTree prints the record whose trace reaches the table first. The others that an aggregator took get a line each.
func writeTree(w io.Writer, traced tracedRow) {
	t := tree{w, map[string][]*lineage.Span{}}
	var roots, summed []*lineage.Span
	for i := range traced.Spans {
		if span := &traced.Spans[i]; span.Operator != "source" {
			t.children[span.ParentID] = append(t.children[span.ParentID], span)
		} else if span.TraceID == traced.TraceID {
			roots = slices.Insert(roots, 0, span)
		} else {
			roots = append(roots, span)
		}
	}
	if traced.Table != "" {
		t.line(traced.Table, ": ", traced.Row, "\n")
	}
	for _, group := range traced.Groups {
		t.line(describeGroup(group), "\n")
	}
	for i, root := range roots {
		if i > 0 && len(traced.Groups) > 0 {
			summed = append(summed, root)
			continue
		}
		t.line("Re-run of ", root.Record)
		t.branch(root, nil, "", "")
		t.line()
	}
	for i, root := range summed {
		if i == 0 {
			t.line("Other records that went into it:")
		}
		if t.line("  ", root.Record, "  ", firstRow(root)); i == len(summed)-1 {
			t.line()
		}
	}
	for _, note := range traced.Notes {
		t.line("Note: ", note)
	}
	if t.line("Trace id: ", traced.TraceID); traced.Jaeger != "" {
		t.line("Jaeger:   ", traced.Jaeger)
	}
}

// line prints text that may come from records. A last part of "\n" adds an empty line.
func (t tree) line(parts ...any) {
	text, spaced := strings.CutSuffix(fmt.Sprint(parts...), "\n")
	if fmt.Fprintln(t.w, strings.TrimRight(printable(text), " ")); spaced {
		fmt.Fprintln(t.w)
	}
}

func describeGroup(g rerun.Group) string {
	text := g.Step + " made it from " + english.Sprintf("%d rows", g.Rows)
	if g.Rows == 1 {
		text = g.Step + " made it from 1 row"
	}
	if g.Traced < g.Rows {
		text += fmt.Sprintf(" (%d are traced; see --records)", g.Traced)
	}
	if len(g.Group) > 0 {
		text += ", of the group " + g.Group.String()
	}
	if !g.WindowStart.IsZero() {
		text += fmt.Sprintf(", in the window from %s to %s", g.WindowStart.Format(time.RFC3339Nano), g.WindowEnd.Format(time.RFC3339Nano))
	}
	return text
}

func firstRow(span *lineage.Span) lineage.Row {
	if len(span.Rows) == 0 {
		return nil
	}
	return span.Rows[0]
}

// branch prints a span with the values that are new in it, and then its children.
func (t tree) branch(span *lineage.Span, before []lineage.Row, head, indent string) {
	t.line(head, span.Step, ": ", describeOutcome(span))
	children, rail := t.children[span.SpanID], "   "
	if len(children) > 0 {
		rail = "│  "
	}
	for _, row := range span.Rows {
		changed := slices.DeleteFunc(slices.Clone(row), func(v lineage.Value) bool {
			return slices.ContainsFunc(before, func(old lineage.Row) bool { return slices.Contains(old, v) })
		})
		if len(changed) > 0 {
			t.line(indent, rail, changed)
		}
	}
	for i, child := range children {
		if i < len(children)-1 {
			t.branch(child, span.Rows, indent+"├─ ", indent+"│  ")
		} else {
			t.branch(child, span.Rows, indent+"└─ ", indent+"   ")
		}
	}
}

func describeOutcome(span *lineage.Span) string {
	switch {
	case span.Outcome == lineage.Failed:
		return fmt.Sprintf("red link (%s): %s", span.Code, span.Error)
	case span.Outcome == lineage.Routed:
		return "routed to " + strings.Join(span.Routes, ", ")
	case span.Outcome == lineage.Aggregated && len(span.Group) > 0:
		return "aggregated into " + span.Group.String()
	case span.Outcome == lineage.Joined:
		var others []string
		for _, link := range span.Links {
			others = append(others, link.Record.String())
		}
		return "joined with " + strings.Join(others, ", ")
	case span.Outcome == lineage.Written:
		return "written to " + span.Target
	case span.Outcome == lineage.Deleted && span.Target != "":
		return "deleted from " + span.Target
	}
	return span.Outcome
}
