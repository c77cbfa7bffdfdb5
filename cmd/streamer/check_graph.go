package main

import (
	"context"
	"errors"
	"io"

	"streamer/internal/console/graph"
	"streamer/topology"
)

// graphFormat is the value of --graph.
type graphFormat string

func (f *graphFormat) String() string { return string(*f) }
func (f *graphFormat) Type() string   { return "format" }

func (f *graphFormat) Set(name string) error {
	if *f = graphFormat(name); name != "svg" && name != "mermaid" {
		return errors.New("write --graph svg or --graph mermaid")
	}
	return nil
}

func (f *graphFormat) write(ctx context.Context, w io.Writer, plan *topology.Plan) (err error) {
	var text string
	if *f == "mermaid" {
		text = graph.Of(plan).Mermaid()
	} else if text, err = graph.Of(plan).SVG(ctx); err != nil {
		return err
	}
	_, err = io.WriteString(w, text)
	return err
}
