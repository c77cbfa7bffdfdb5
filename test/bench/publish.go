package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
)

const (
	publishedResults = "test/bench/results.json"
	speedPage        = "docs/speed.md"
	speedChart       = "docs/speed.svg"
)

func publish() error {
	page, svg, err := render()
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(speedPage, page, 0o644), os.WriteFile(speedChart, svg, 0o644))
}

// render returns the page and the chart as the published results have them.
func render() (page, svg []byte, err error) {
	r, err := readResults(publishedResults)
	if err != nil {
		return nil, nil, err
	}
	groups, err := readGroups()
	if err != nil {
		return nil, nil, err
	}
	if page, err = os.ReadFile(speedPage); err != nil {
		return nil, nil, err
	}
	parts := map[string]string{"machine": "All figures are from one machine, with " + r.Machine + ".\n"}
	for _, t := range r.tables(groups) {
		if parts[t.name] = t.markdown(false); len(t.rows) == 0 {
			parts[t.name] = "Not measured.\n"
		}
	}
	for name, text := range parts {
		start, end := "<!-- bench: "+name+" -->\n", "<!-- end -->"
		place := regexp.MustCompile("(?s)" + start + ".*?" + end)
		if !place.Match(page) {
			return nil, nil, fmt.Errorf("%s needs the lines %q", speedPage, start+end)
		}
		page = place.ReplaceAllLiteral(page, []byte(start+text+end))
	}
	return page, chart(r), nil
}
