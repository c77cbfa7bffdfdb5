package graph

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const hostile = `"]:::x <img src=x onerror=alert(1)> & %%{init}%% ` + "`a`\n\x01_b_"

var hostileGraph = &Graph{
	Name: hostile,
	Steps: []Step{
		{Name: "RTR_all", Operator: "router", Description: hostile, DeadLetters: true},
		{Name: "sink", Operator: "target", Subject: hostile},
	},
	Links: []Link{{From: 0, To: 1, Route: hostile}, {From: 0, To: 1, Route: "errors"}},
}

type picture struct {
	Title  string `xml:"title"`
	Groups []struct {
		Class string `xml:"class,attr"`
		Route string `xml:"data-route,attr"`
		Title string `xml:"title"`
		Rects []struct {
			X      float64 `xml:"x,attr"`
			Y      float64 `xml:"y,attr"`
			Width  float64 `xml:"width,attr"`
			Height float64 `xml:"height,attr"`
		} `xml:"rect"`
		Paths []struct {
			D string `xml:"d,attr"`
		} `xml:"path"`
	} `xml:"g"`
}

func draw(t *testing.T, g *Graph) (p picture, text string) {
	t.Helper()
	text, err := g.SVG(t.Context())
	if err == nil {
		err = xml.Unmarshal([]byte(text), &p)
	}
	if err != nil {
		t.Fatal(err)
	}
	return p, text
}

func TestTextStaysTextInSVG(t *testing.T) {
	p, text := draw(t, hostileGraph)
	want := strings.ReplaceAll(hostile, "\x01", "\uFFFD") // XML cannot spell it
	if p.Title != want || p.Groups[0].Route != want || !strings.HasSuffix(p.Groups[3].Title, want) || strings.Contains(text, "<img") {
		t.Errorf("got %s", text)
	}
}

func TestTextStaysTextInMermaid(t *testing.T) {
	text := hostileGraph.Mermaid()
	const label = `"(\w|[ ]|#\d+;|<br>)+"`
	statement := regexp.MustCompile(`^(flowchart TB|  s\d\[` + label + `\]|  s0 -->\|` +
		label + `\| s1|  s0 -\.-> d0.*|  classDef .*|  linkStyle .*)\n$`)
	for line := range strings.Lines(text) {
		if !statement.MatchString(line) {
			t.Errorf("the line %q is more than one plain statement", line)
		}
	}
	for _, want := range []string{`s0["RTR_all<br>router"]`, "#60;img", "#95;b#95;", "linkStyle 1,2 stroke:" + red} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func randomGraph(seed uint64, steps int) *Graph {
	random, g := rand.New(rand.NewPCG(seed, 0)), &Graph{}
	for i := range steps {
		g.Steps = append(g.Steps, Step{Name: strings.Repeat("x", random.IntN(40)) + strconv.Itoa(i), Operator: "filter"})
		for range min(i, 1+random.IntN(5)/4) {
			g.Links = append(g.Links,
				Link{From: i - 1 - random.IntN(min(i, 8)), To: i, Route: [...]string{"", "", "large", "errors"}[random.IntN(4)]})
		}
	}
	return g
}

// pointsOn samples a path of the form that writeLink gives.
func pointsOn(t *testing.T, d string) (points []point) {
	var at point
	parts := strings.Split(d, "C")
	if _, err := fmt.Sscanf(parts[0], "M%f %f", &at.X, &at.Y); err != nil {
		t.Fatal(d, err)
	}
	for _, part := range parts[1:] {
		var a, b, end point
		var bottom float64
		if _, err := fmt.Sscanf(part, "%f %f %f %f %f %fV%f", &a.X, &a.Y, &b.X, &b.Y, &end.X, &end.Y, &bottom); err != nil {
			t.Fatal(d, err)
		}
		for s := 0.0; s <= 1; s += 0.05 {
			curve := func(p, q, r, u float64) float64 { return (1-s)*(1-s)*(1-s)*p + 3*(1-s)*s*((1-s)*q+s*r) + s*s*s*u }
			points = append(points, point{curve(at.X, a.X, b.X, end.X), curve(at.Y, a.Y, b.Y, end.Y)}, point{end.X, end.Y + s*(bottom-end.Y)})
		}
		at = point{end.X, bottom}
	}
	return append(points, at)
}

func TestLinksJoinTheirBoxesAndCrossNone(t *testing.T) {
	for seed, steps := range []int{1, 12, 40} {
		g := randomGraph(uint64(seed), steps)
		p, _ := draw(t, g)
		within := func(at point, step int, margin float64) bool {
			box := p.Groups[len(g.Links)+step].Rects[0]
			return box.X-margin < at.X && at.X < box.X+box.Width+margin && box.Y-margin < at.Y && at.Y < box.Y+box.Height+margin
		}
		for i, link := range g.Links {
			points := pointsOn(t, p.Groups[i].Paths[0].D)
			if !within(points[0], link.From, 2) || !within(points[len(points)-1], link.To, 2) {
				t.Errorf("seed %d: link %d does not join steps %d and %d", seed, i, link.From, link.To)
			}
			for step := range g.Steps {
				for _, at := range points {
					if within(at, step, -1) {
						t.Fatalf("seed %d: link %d crosses step %d", seed, i, step)
					}
				}
			}
		}
	}
}

func TestLayoutEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := randomGraph(1, 1000).SVG(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
