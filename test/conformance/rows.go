package conformance

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/test/enginetest"
)

// Row has the text of each value that is not NULL, by its port's name. Any text will do that a CSV source would read as
// the value in UTC; binary is in base64, and arrays and maps are JSON.
type Row map[string]string

// FromJSON reads JSON objects, one a line.
func FromJSON(lines string) (rows []Row) {
	for line := range strings.Lines(lines) {
		row := Row{}
		for name, value := range gjson.Parse(line).ForEach {
			if value.Type == gjson.String {
				row[name.Str] = value.Str
			} else if value.Type != gjson.Null {
				row[name.Str] = value.Raw
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// Quote returns text as a string of YAML and of JSON.
func Quote(text string) string { return string(batch.AppendJSONString(nil, []byte(text))) }

// feed is one case's topology, with targets of one kind.
type feed struct {
	*enginetest.Feed
	kind Kind
	site Site
}

func (f *feed) define(steps ...string) {
	f.Edit(f.site.Header + "\ncommit_rows: 50\ncommit_every: 100ms\nsteps:\n  - " + strings.Join(steps, "\n  - ") + "\n")
}

// target returns a step that writes the target of its own name.
func (f *feed) target(name, from string, fields ...string) string {
	return fmt.Sprintf("{name: %s, from: %s, target: {%s}}", name, from, strings.Join(append([]string{f.site.Target(name)}, fields...), ", "))
}

func topicSource(fields string) string {
	return `{name: src, source: {topic: "${NAME}-in", format: json, ` + fields + "}}"
}

func (f *feed) ports(text string) batch.Schema { return batchtest.Ports(f.T, text) }

// expect compares a target's rows with some others, by their values.
func (f *feed) expect(name string, ports batch.Schema, want []Row) {
	f.T.Helper()
	if diff := cmp.Diff(f.spell(ports, want), f.spell(ports, f.site.Read(name, ports))); diff != "" {
		f.T.Errorf("target %s (-want +got):\n%s", name, diff)
	}
}

var utc = batch.NewZone(time.UTC)

// spell returns rows in one spelling and one order.
func (f *feed) spell(ports batch.Schema, rows []Row) (lines []string) {
	for _, row := range rows {
		var line strings.Builder
		for _, port := range ports {
			text, present := row[port.Name]
			if !present {
				continue
			}
			if column := batch.NewColumn(port.Type); port.Type.Kind != batch.Binary {
				if bad := column.AppendParsed([]byte(text), utc); bad != nil {
					f.T.Fatalf("port %s: %v", port.Name, bad)
				}
				text = string(column.AppendText(nil, 0))
			}
			fmt.Fprintf(&line, "%s=%q ", port.Name, text)
		}
		lines = append(lines, line.String())
	}
	slices.Sort(lines)
	return lines
}

// expectLetters compares the dead letters, each as its step, code and position, with some others.
func (f *feed) expectLetters(want []string) {
	f.T.Helper()
	var got []string
	for _, letter := range f.DeadLetters() {
		got = append(got, enginetest.Header(letter, "streamer.step")+" "+enginetest.Header(letter, "streamer.code")+" "+
			enginetest.Header(letter, "streamer.partition")+":"+enginetest.Header(letter, "streamer.offset"))
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		f.T.Errorf("dead letters (-want +got):\n%s", diff)
	}
}
