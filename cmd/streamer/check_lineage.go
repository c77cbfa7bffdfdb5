package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"streamer/topology"
)

func (a *app) writeLineage(w io.Writer, columns []topology.ColumnLineage) error {
	if a.json {
		return writeJSON(w, columns...)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, column := range columns {
		if i == 0 {
			fmt.Fprintln(table, column.Target)
		} else if column.Target != columns[i-1].Target {
			fmt.Fprintf(table, "\n%s\n", column.Target)
		}
		text := cmp.Or(strings.Join(column.From, ", "), "no field")
		if len(column.MatchedBy) > 0 {
			text += ", matched by " + strings.Join(column.MatchedBy, ", ")
		}
		if len(column.Steps) > 0 {
			text += "  (" + strings.Join(column.Steps, ", ") + ")"
		}
		fmt.Fprintf(table, "  %s\t<- %s\n", column.Column, text)
	}
	return table.Flush()
}
