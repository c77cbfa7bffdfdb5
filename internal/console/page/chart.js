import { html, svg } from "./dom.js";
import { clock } from "./format.js";

// Points further apart than this have a gap between them, in which Kafka or the process did not answer.
const longestStep = 30_000;

export const colourOf = index => `series-${index % 6}`;

// roundUp returns the next of 1, 2, 5, 10, 20… units.
function roundUp(value, units) {
  const unit = units.findLast(size => value >= size) ?? 1, power = unit * 10 ** Math.floor(Math.log10(Math.max(value / unit, 1)));
  return [1, 2, 5, 10].map(step => step * power).find(top => top >= value);
}

// chart draws a line for each source, from the field of the points that holds its values.
export function chart({ title, meaning, field, format, units = [1] }, sources, points, from, to) {
  const peak = points.reduce((most, point) => Math.max(most, ...sources.map(source => point[field][source] ?? 0)), 0);
  const top = roundUp(peak, units);
  const lines = sources.map((source, i) => {
    let path = "", last = -Infinity;
    for (const { at, [field]: { [source]: value } } of points) {
      if (value === undefined) continue;
      const place = `${(1000 * (at - from) / (to - from)).toFixed(1)} ${(100 - 100 * value / top).toFixed(1)}`;
      path += at - last > longestStep ? `M${place}h0` : `L${place}`;
      last = at;
    }
    return svg("path", { class: colourOf(i), d: path });
  });
  return html("figure", { class: "chart" },
    html("figcaption", {}, html("b", {}, title), " ", html("span", { class: "quiet" }, meaning)),
    html("div", { class: "y" }, html("span", {}, format(top)), html("span", {}, "0")),
    svg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title}: at most ${format(peak)}` },
      svg("path", { class: "grid", d: "M0 0H1000M0 50H1000M0 100H1000" }), lines),
    html("div", { class: "x" }, html("span", {}, clock(from)), html("span", {}, clock(to))));
}
