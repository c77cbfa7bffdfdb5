package graph

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Mermaid returns a flowchart, which its viewer lays out.
func (g *Graph) Mermaid() string {
	var out strings.Builder
	out.WriteString("flowchart TB\n")
	for i, step := range g.Steps {
		fmt.Fprintf(&out, "  s%d[\"%s<br>%s\"]\n", i, mermaidText(step.Name), mermaidText(step.caption()))
	}
	var reds []string
	for i, link := range g.Links {
		label := ""
		if caption := link.caption(); caption != "" {
			label = `|"` + mermaidText(caption) + `"|`
		}
		if fmt.Fprintf(&out, "  s%d -->%s s%d\n", link.From, label, link.To); link.red() {
			reds = append(reds, strconv.Itoa(i))
		}
	}
	// One box for the dead letters would draw a line from every step across the whole picture.
	next := len(g.Links)
	for i, step := range g.Steps {
		if step.DeadLetters {
			fmt.Fprintf(&out, "  s%d -.-> d%[1]d([\"dead letters\"]):::dead\n", i)
			reds, next = append(reds, strconv.Itoa(next)), next+1
		}
	}
	fmt.Fprintf(&out, "  classDef dead fill:none,stroke:%s,color:%[1]s,font-size:11px\n  linkStyle default stroke:%s\n", red, blue)
	if len(reds) > 0 {
		fmt.Fprintf(&out, "  linkStyle %s stroke:%s\n", strings.Join(reds, ","), red)
	}
	return out.String()
}

// mermaidText spells all punctuation as entities, since Mermaid reads HTML, Markdown and directives in a label.
func mermaidText(text string) string {
	var out strings.Builder
	runes := []rune(text)
	for i, r := range runes {
		// Only at the edge of a word is an underscore Markdown.
		inWord := r == '_' && 0 < i && i < len(runes)-1 && wordly(runes[i-1]) && wordly(runes[i+1])
		switch {
		case wordly(r), inWord, r == ' ':
			out.WriteRune(r)
		case unicode.IsControl(r):
			out.WriteByte(' ')
		default:
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}

func wordly(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
