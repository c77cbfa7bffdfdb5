// Package graph draws a topology: boxes for steps, blue links for rows, and red links for rows that fail.
package graph

import (
	"strings"

	"streamer/operators"
	"streamer/topology"
)

// Graph is a topology's steps and links.
type Graph struct {
	Name  string
	Steps []Step // in the file's order
	Links []Link
}

// Step is a box.
type Step struct {
	Name, Operator string
	Traits         operators.Traits
	// Subject is its topic, table or file, if it has one.
	Subject     string
	Description string
	// DeadLetters is true if its red link ends in the dead-letter topic.
	DeadLetters bool
}

// Link carries rows between two Steps, which it names by index.
type Link struct {
	From, To int
	Route    string // a router's, or operators.ErrorsRoute
	Side     string // master or detail, into a joiner
}

// Of returns a plan's graph. Its text is as the file has it, with no value of a param or of the environment.
func Of(plan *topology.Plan) *Graph {
	g, index := &Graph{Name: plan.Name}, map[string]int{}
	for i, step := range plan.Steps {
		index[step.Name] = i
	}
	for i, definition := range plan.Definitions() {
		step := plan.Steps[i]
		g.Steps = append(g.Steps, Step{
			Name: step.Name, Operator: step.Operator, Traits: step.Traits, Subject: definition.Subject, Description: definition.Description,
			DeadLetters: !step.ErrorsRead && !step.FailOnError,
		})
		for input, from := range step.From {
			name, route, _ := strings.Cut(from, ".")
			link := Link{From: index[name], To: i, Route: route}
			if len(step.Inputs) == 2 {
				link.Side = [...]string{"master", "detail"}[input]
			}
			g.Links = append(g.Links, link)
		}
	}
	return g
}

func (s Step) caption() string {
	return strings.TrimSpace(strings.ReplaceAll(s.Operator, "_", " ") + " " + s.Subject)
}

func (l Link) red() bool { return l.Route == operators.ErrorsRoute }

func (l Link) caption() string {
	if l.Route != "" && l.Side != "" {
		return l.Route + ", as " + l.Side
	}
	return l.Route + l.Side
}

const blue, red = "#2563c9", "#d1342f"
