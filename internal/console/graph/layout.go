package graph

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"
)

var (
	// dagre is dist/dagre.min.js of the npm package @dagrejs/dagre 3.1.5, unchanged.
	//go:embed dagre/dagre.min.js
	dagre string
	//go:embed layout.js
	layoutScript string
)

type point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// area is a rectangle around its centre.
type area struct {
	point
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
}

// layout is the sizes that dagre is given, and then the places that it finds for them, from top to bottom.
type layout struct {
	Spacing spacing `json:"spacing"`
	Width   float64 `json:"width"`
	Height  float64 `json:"height"`
	Boxes   []area  `json:"boxes"`
	Links   []route `json:"links"`
}

type spacing struct {
	Ranks   float64 `json:"ranksep"`
	Boxes   float64 `json:"nodesep"`
	Links   float64 `json:"edgesep"`
	MarginX float64 `json:"marginx"`
	MarginY float64 `json:"marginy"`
}

type route struct {
	From  int  `json:"from"`
	To    int  `json:"to"`
	Label area `json:"label"`
	// Points has the two ends, and between them one for each row of labels and each row of boxes in turn.
	Points []point `json:"points"`
}

func (l *layout) arrange(ctx context.Context) error {
	vm := goja.New()
	vm.SetParserOptions(parser.WithDisableSourceMaps)
	defer context.AfterFunc(ctx, func() { vm.Interrupt(context.Cause(ctx)) })()
	request, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := vm.Set("request", string(request)); err != nil {
		return err
	}
	reply, err := vm.RunString(dagre + "\n" + layoutScript + "layout(request)")
	if err != nil {
		return fmt.Errorf("laying the graph out: %w", err)
	}
	return json.Unmarshal([]byte(reply.String()), l)
}
