package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"streamer/internal/lineage"
	"streamer/internal/lineage/rerun"
)

// tree prints the spans of one traced row.
type tree struct{ w io.Writer }

func writeTree(w io.Writer, traced tracedRow) {
	t := tree{w}
	if traced.Table != "" {
		t.line(traced.Table, ": ", traced.Row, "\n")
	}
	for _, group := range traced.Groups {
		t.line(describeGroup(group), "\n")
	}
	for _, root := range traced.tree.Roots {
		t.line("Re-run of ", root.Record)
		t.branch(root, "", "")
		t.line()
	}
	for i, root := range traced.tree.Summed {
		if i == 0 {
			t.line("Other records that went into it:")
		}
		if t.line("  ", root.Record, "  ", firstRow(root)); i == len(traced.tree.Summed)-1 {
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

func firstRow(branch rerun.Branch) lineage.Row {
	if len(branch.Changed) == 0 {
		return nil
	}
	return branch.Changed[0]
}

func (t tree) branch(branch rerun.Branch, head, indent string) {
	t.line(head, branch.Step, ": ", branch.Outcome)
	rail := "   "
	if len(branch.Children) > 0 {
		rail = "│  "
	}
	for _, changed := range branch.Changed {
		t.line(indent, rail, changed)
	}
	for i, child := range branch.Children {
		if i < len(branch.Children)-1 {
			t.branch(child, indent+"├─ ", indent+"│  ")
		} else {
			t.branch(child, indent+"└─ ", indent+"   ")
		}
	}
}
