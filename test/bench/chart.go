package main

import (
	"bytes"
	"fmt"
	"html"
)

// The chart's measures, in pixels.
const (
	chartWidth  = 760
	chartMargin = 16
	chartTitle  = 44
	barsLeft    = 120
	longestBar  = 450
	barPitch    = 19
	contestGap  = 14
)

var engineColours = map[string]string{streamerName: "#1f6feb", flinkName: "#8c959f", kafkaEngineName: "#c6ccd2", psqlName: "#c6ccd2"}

// chart draws the rate of each engine on each workload but Nexmark's, as SVG.
func chart(r results) []byte {
	contests, _ := r.contests()
	var fastest float64
	for _, engines := range contests {
		for _, c := range engines {
			fastest = max(fastest, c.rate())
		}
	}
	var marks bytes.Buffer
	y := chartTitle
	for _, engines := range contests {
		fmt.Fprintf(&marks, "<text x='%d' y='%d' font-weight='bold'>%s</text>\n", chartMargin, y+12, html.EscapeString(engines[0].Workload))
		for _, c := range engines {
			length, ratio := int(c.rate()/fastest*longestBar), ""
			if c.Engine == streamerName && engines.ratio() > 0 {
				ratio = fmt.Sprintf("<tspan dx='8' font-weight='bold'>%.1fx</tspan>", engines.ratio())
			}
			fmt.Fprintf(&marks, "<rect x='%d' y='%d' width='%d' height='%d' fill='%s'/>\n", barsLeft, y, length, barPitch-3, engineColours[c.Engine])
			fmt.Fprintf(&marks, "<text x='%d' y='%d'>%s %s%s</text>\n", barsLeft+length+6, y+12, engineTitles[c.Engine], roundRate(c.rate()), ratio)
			y += barPitch
		}
		y += contestGap
	}
	return fmt.Appendf(nil, `<svg xmlns='http://www.w3.org/2000/svg' width='%[1]d' height='%[2]d' viewBox='0 0 %[1]d %[2]d' font-family='sans-serif' font-size='12' fill='#1f2328'>
<rect width='%[1]d' height='%[2]d' fill='white'/>
<text x='%[3]d' y='26' font-size='14'>Records a second from Kafka into ClickHouse, and the ratio to the fastest peer</text>
%[4]s</svg>
`, chartWidth, y, chartMargin, marks.Bytes())
}
