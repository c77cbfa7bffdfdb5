package rerun

import (
	"fmt"
	"slices"
	"strings"

	"streamer/internal/lineage"
)

// Tree is a Lineage as it is shown to people.
type Tree struct {
	// Roots has the record whose trace reaches the table first.
	Roots []Branch `json:"roots"`
	// Summed has the other records that an aggregator took, without their steps.
	Summed []Branch `json:"summed,omitempty"`
}

// Branch is one span, with those that follow from it.
type Branch struct {
	Record  lineage.Place `json:"record"`
	Step    string        `json:"step"`
	Outcome string        `json:"outcome"` // in words
	Failed  bool          `json:"failed,omitempty"`
	// Changed holds, of each row, the values that are new in this step.
	Changed  []lineage.Row `json:"changed,omitempty"`
	Children []Branch      `json:"children,omitempty"`
}

// TraceID returns the trace that wrote to a table, or else the first.
func (l *Lineage) TraceID(table string) string {
	written := slices.IndexFunc(l.Spans, func(span lineage.Span) bool { return span.Target == table && span.Outcome == lineage.Written })
	return l.Spans[max(written, 0)].TraceID
}

// Tree arranges the spans around one trace.
func (l *Lineage) Tree(traceID string) (tree Tree) {
	var roots []*lineage.Span
	children := map[string][]*lineage.Span{} // by span id
	for i := range l.Spans {
		if span := &l.Spans[i]; !span.AtSource {
			children[span.ParentID] = append(children[span.ParentID], span)
		} else if span.TraceID == traceID {
			roots = slices.Insert(roots, 0, span)
		} else {
			roots = append(roots, span)
		}
	}
	for i, root := range roots {
		if i > 0 && len(l.Groups) > 0 {
			tree.Summed = append(tree.Summed, branchOf(root, nil, nil))
		} else {
			tree.Roots = append(tree.Roots, branchOf(root, nil, children))
		}
	}
	return tree
}

func branchOf(span *lineage.Span, before []lineage.Row, children map[string][]*lineage.Span) Branch {
	branch := Branch{Record: span.Record, Step: span.Step, Outcome: describeOutcome(span), Failed: span.Outcome == lineage.Failed}
	for _, row := range span.Rows {
		changed := slices.DeleteFunc(slices.Clone(row), func(v lineage.Value) bool {
			return slices.ContainsFunc(before, func(old lineage.Row) bool { return slices.Contains(old, v) })
		})
		if len(changed) > 0 {
			branch.Changed = append(branch.Changed, changed)
		}
	}
	for _, child := range children[span.SpanID] {
		branch.Children = append(branch.Children, branchOf(child, span.Rows, children))
	}
	return branch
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
