import { chart, colourOf } from "./chart.js";
import { byId, html, table, update } from "./dom.js";
import { brief, bytes, duration, moment, rate, whole } from "./format.js";

const shortestSpan = 30_000;

const charts = [
  { title: "Lag", meaning: "offsets still to be committed", field: "lag", format: brief },
  { title: "Freshness", meaning: "age of the newest committed record", field: "age", format: duration, units: [1, 60, 3600, 86400] },
  { title: "Rate", meaning: "records read", field: "rate", format: rate },
];

let redraw = () => {};
byId("span").addEventListener("change", () => redraw());

export function showOverview(live, history) {
  redraw = () => showOverview(live, history);
  const { sources = [], shards = [], idle = [] } = live, names = sources.map(({ source }) => source);
  const last = history.at(-1), to = last?.at ?? Date.now();
  const from = Math.max(to - byId("span").value, Math.min(history[0]?.at ?? to, to - shortestSpan));
  const points = history.filter(point => point.at >= from);
  update(byId("legend"), names.map((name, i) => html("span", { class: colourOf(i) }, name)));
  update(byId("charts"), charts.map(kind => chart(kind, names, points, from, to)));
  update(byId("sources"), html("h2", {}, "Sources"), table(["Source", "#Lag", "#Freshness", "Watermark"], sources.map(source => [
    source.source, describeLag(source), last?.age[source.source] === undefined ? "–" : duration(last.age[source.source]),
    source.watermark ? moment(source.watermark) : "–",
  ])), sources.filter(({ holdup }) => holdup).map(({ source, holdup }) => html("p", { class: "notice" }, `${source}: ${holdup}`)));
  update(byId("shards"), html("h2", {}, "Shards"), table(["Shard", "Owner", "#Commit", "#State", "Outbox"], [
    ...shards.map(shard => [shard.shard, shard.owner || "none", whole(shard.commit), bytes(shard.state_bytes), shard.undelivered ? "has rows" : "delivered"]),
    ...idle.map(process => ["–", process, "–", "–", "stands by"]),
  ]));
}

function describeLag({ lag, lost, topic, loaded }) {
  if (lag !== undefined) return whole(lag) + (lost ? `, and ${whole(lost)} lost to retention` : "");
  if (topic) return "the topic is gone";
  return loaded === undefined ? "–" : `${Math.floor(100 * loaded)}% read`;
}
