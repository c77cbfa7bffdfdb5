package graph

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/width"
)

// Sizes in pixels. No font is at hand, so text is measured by a generous width for each character.
const (
	boxHeight, leastBoxWidth, boxPadding = 44.0, 150.0, 14.0
	nameCharacter, smallCharacter        = 8.0, 6.4
	longestText                          = 30 // characters
	countWidth, countHeight, pillHeight  = 112.0, 12.0, 20.0
	// stubRoom is kept on both sides of a box, so that links stay centred on it. The link to the dead letters is on the right.
	stubRoom, stubEnd = 66.0, 6.0
	legendHeight      = 30.0
)

// SVG returns the graph as a picture. Each link has room for its figures, as empty texts of the classes "count" and "rate".
// It has no style sheet, so a page may hold it under a strict content security policy, and restyle it.
func (g *Graph) SVG(ctx context.Context) (string, error) {
	l := g.measure()
	if err := l.arrange(ctx); err != nil {
		return "", err
	}
	var out strings.Builder
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="system-ui, sans-serif" font-size="11" fill="#566173">`+"\n",
		l.Width, l.Height+legendHeight)
	fmt.Fprintf(&out, "<title>%s</title>\n"+`<rect class="ground" width="100%%" height="100%%" fill="#fff"/>`+"\n", escaped(g.Name))
	l.fanOut()
	for i, link := range g.Links {
		writeLink(&out, link, l.Links[i])
	}
	for i, step := range g.Steps {
		writeStep(&out, i, step, l.Boxes[i])
	}
	writeLegend(&out, l.Height+legendHeight/3)
	out.WriteString("</svg>\n")
	return out.String(), nil
}

func (g *Graph) measure() *layout {
	l := &layout{Spacing: spacing{Ranks: 42, Boxes: 4, Links: 20, MarginX: 12, MarginY: 16}, Links: []route{}}
	for _, step := range g.Steps {
		text := max(nameCharacter*columns(clipped(step.Name)), smallCharacter*columns(clipped(step.caption())))
		l.Boxes = append(l.Boxes, area{Width: max(text+2*boxPadding, leastBoxWidth) + 2*stubRoom, Height: boxHeight})
	}
	for _, link := range g.Links {
		label := area{Width: max(smallCharacter*columns(clipped(link.caption()))+boxPadding, countWidth), Height: countHeight}
		if link.caption() != "" {
			label.Height += pillHeight
		}
		l.Links = append(l.Links, route{From: link.From, To: link.To, Label: label})
	}
	return l
}

// colour marks the steps where rows come in or go out.
func (s Step) colour() string {
	switch {
	case s.Traits.Reads:
		return "#178a5b"
	case s.Traits.Writes:
		return "#7a4fd0"
	}
	return ""
}

func writeStep(out *strings.Builder, index int, step Step, box area) {
	left, right, top := box.X-box.Width/2+stubRoom, box.X+box.Width/2-stubRoom, box.Y-boxHeight/2
	if step.DeadLetters {
		end := right + stubRoom - stubEnd - 2
		fmt.Fprintf(out, `<g class="link red dead" data-from="%d" data-route="errors" color="%s">`, index, red)
		writeStub(out, right, end, box.Y)
		fmt.Fprintf(out, `<text class="count" x="%.1f" y="%.1f"/><text class="rate" x="%.1[1]f" y="%.1[3]f"/></g>`+"\n", right+6, box.Y-6, box.Y+15)
	}
	fmt.Fprintf(out, `<g class="step" data-step="%d"><title>%s</title>`, index,
		escaped(strings.TrimSpace(step.Name+": "+step.caption()+"\n"+step.Description)))
	fmt.Fprintf(out, `<rect class="box" x="%.1f" y="%.1f" width="%.1f" height="%.0f" rx="7" fill="#fff" stroke="#aab3c2"/>`,
		left, top, right-left, boxHeight)
	if colour := step.colour(); colour != "" {
		fmt.Fprintf(out, `<rect x="%.1f" y="%.1f" width="3" height="%.0f" rx="1.5" fill="%s"/>`, left+5, top+8, boxHeight-16, colour)
	}
	fmt.Fprintf(out, `<text class="name" x="%.1f" y="%.1f" text-anchor="middle" font-size="13" font-weight="600" fill="#1b2330">%s</text>`,
		box.X, top+19, escaped(clipped(step.Name)))
	fmt.Fprintf(out, `<text x="%.1f" y="%.1f" text-anchor="middle">%s</text></g>`+"\n", box.X, top+34, escaped(clipped(step.caption())))
}

// writeStub draws a link that ends in a cross at x.
func writeStub(out *strings.Builder, from, x, y float64) {
	fmt.Fprintf(out, `<g fill="none" stroke="currentColor" stroke-width="1.3"><path d="M%.1f %.1fH%.1f"/><circle cx="%.1f" cy="%.1[2]f" r="%.0[5]f"/>`, from, y, x-stubEnd, x, stubEnd)
	fmt.Fprintf(out, `<path d="M%.1f %.1fl5 5m0 -5l-5 5"/></g>`, x-2.5, y-2.5)
}

const arrowLength = 7.0

func writeLink(out *strings.Builder, link Link, r route) {
	class, colour := "blue", blue
	if link.red() {
		class, colour = "red", red
	}
	through := r.Points[1 : len(r.Points)-1]
	at, end := r.Points[0], r.Points[len(r.Points)-1]
	fmt.Fprintf(out, `<g class="link %s" data-from="%d" data-to="%d" data-route="%s" color="%s">`,
		class, link.From, link.To, escaped(link.Route), colour)
	fmt.Fprintf(out, `<path class="line" fill="none" stroke="currentColor" stroke-width="1.6" d="M%.1f %.1f`, at.X, at.Y)
	// A link moves sideways only between rows, so it never crosses a box.
	pass := func(x, top, bottom float64) {
		fmt.Fprintf(out, "C%.1f %.1f %.1f %.1[2]f %.1[3]f %.1fV%.1f", at.X, (at.Y+top)/2, x, top, bottom)
		at = point{x, bottom}
	}
	for i, p := range through {
		straight := [...]float64{r.Label.Height, boxHeight}[i%2]
		pass(p.X, p.Y-straight/2, p.Y+straight/2)
	}
	pass(end.X, end.Y-arrowLength, end.Y-1)
	fmt.Fprintf(out, `"/><path fill="currentColor" d="M%.1f %.1fl-4 -%.0fh8z"/>`, end.X, end.Y, arrowLength)
	baseline := r.Label.Y + 4
	if caption := clipped(link.caption()); caption != "" {
		size := smallCharacter*columns(caption) + boxPadding
		fmt.Fprintf(out, `<rect class="pill" x="%.1f" y="%.1f" width="%.1f" height="16" rx="8" fill="#fff" stroke="currentColor"/>`,
			r.Label.X-size/2, r.Label.Y-r.Label.Height/2, size)
		fmt.Fprintf(out, `<text x="%.1f" y="%.1f" text-anchor="middle" fill="currentColor">%s</text>`,
			r.Label.X, r.Label.Y-r.Label.Height/2+11.5, escaped(caption))
		baseline += pillHeight / 2
	}
	fmt.Fprintf(out, `<text class="count" x="%.1f" y="%.1f" text-anchor="end"/><text class="rate" x="%.1f" y="%.1[2]f"/></g>`+"\n",
		r.Label.X-7, baseline, r.Label.X+7)
}

// fanOut spreads the ends of links along the tops and bottoms of their boxes, in the order that keeps them from crossing.
func (l *layout) fanOut() {
	type side struct {
		box int
		y   float64
	}
	type end struct{ at, next *point }
	ends := map[side][]end{}
	for _, r := range l.Links {
		bottom, top, last := side{r.From, boxHeight / 2}, side{r.To, -boxHeight / 2}, len(r.Points)-1
		ends[bottom] = append(ends[bottom], end{&r.Points[0], &r.Points[1]})
		ends[top] = append(ends[top], end{&r.Points[last], &r.Points[last-1]})
	}
	for side, all := range ends {
		slices.SortStableFunc(all, func(a, b end) int { return cmp.Compare(a.next.X, b.next.X) })
		box, count := l.Boxes[side.box], float64(len(all))
		for i, e := range all {
			*e.at = point{box.X + (box.Width-2*stubRoom)*((float64(i)+1)/(count+1)-0.5), box.Y + side.y}
		}
	}
}

func writeLegend(out *strings.Builder, y float64) {
	fmt.Fprintf(out, `<g class="legend"><path d="M16 %.1fh24" stroke="%s" stroke-width="1.6"/><text x="46" y="%.1f">rows</text><g color="%s">`,
		y, blue, y+4, red)
	writeStub(out, 90, 120, y)
	fmt.Fprintf(out, `</g><text x="132" y="%.1f">failed rows, to dead letters</text></g>`+"\n", y+4)
}

func clipped(text string) string {
	if runes := []rune(text); len(runes) > longestText {
		return string(runes[:longestText-1]) + "…"
	}
	return text
}

// columns counts the wide characters of East Asian scripts twice.
func columns(text string) (count float64) {
	for _, r := range text {
		if count++; slices.Contains([]width.Kind{width.EastAsianWide, width.EastAsianFullwidth}, width.LookupRune(r).Kind()) {
			count++
		}
	}
	return count
}

func escaped(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(text)) // a Builder never fails
	return out.String()
}
