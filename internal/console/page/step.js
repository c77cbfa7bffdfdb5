import { byId, figures, fill, html, quiet, table, update } from "./dom.js";
import { bytes, rate, whole } from "./format.js";
import { chooseTable } from "./lineage.js";
import { markStep } from "./picture.js";
import { openTab } from "./tabs.js";

const outcomeNames = { in: "Read", out: "Passed on", written: "Written", rejected: "Failed" };

let steps = [], locked, chosen, live = {};

export function offerSteps(all, refusal) {
  const index = all.findIndex(step => step.name === chosen?.name);
  [steps, locked, chosen] = [all, refusal, undefined];
  if (index >= 0) return showStep(index);
  fill(byId("step-head"), quiet("Choose a step in the graph. With the keyboard: Tab to it, the arrow keys, then Enter."));
  fill(byId("step-figures"));
  fill(byId("step-body"));
}

export function openStep(index, { stay } = {}) {
  showStep(index);
  openTab("step");
  byId("step").scrollTop = 0;
  // In a narrow window the details are below the graph.
  if (!stay) byId("step-figures").scrollIntoView({ block: "nearest" });
}

function showStep(index) {
  chosen = steps[index];
  markStep(index);
  fill(byId("step-head"),
    html("h2", { class: "title" }, chosen.name, " ", html("span", { class: "tag" }, chosen.operator)),
    chosen.description && html("p", { class: "description" }, chosen.description));
  fill(byId("step-body"), locked ? quiet(locked.message) : [
    html("h2", {}, "Definition"), settings(chosen.settings),
    html("h2", {}, "Ports"), quiet(describeChanges(chosen)),
    table(["Port", "Type"], (chosen.ports ?? []).map(port => [
      [port.name, chosen.key?.includes(port.name) && [" ", html("span", { class: "tag" }, "key")]], html("code", {}, port.type),
    ])),
    chosen.traceable && html("p", {}, html("button", { click: () => chooseTable(chosen.name) }, "Trace a row")),
  ]);
  showFigures(live);
}

const settings = all => html("dl", { class: "settings" }, all.map(({ name, value, parts }) =>
  html("div", { class: parts ? "nested" : false }, html("dt", {}, name), html("dd", {}, parts ? settings(parts) : value))));

function describeChanges({ key, changes }) {
  if (key) return `Rows change by their key: ${key.join(", ")}.`;
  return changes ? "There is one row, which changes." : "Rows are only added.";
}

export function showFigures(latest) {
  live = latest;
  if (!chosen) return;
  const counts = { in: 0, [chosen.ends ? "written" : "out"]: 0, rejected: 0, ...live.counts?.[chosen.name] };
  delete counts.dead_letters;
  const state = live.state_bytes?.[chosen.name];
  update(byId("step-figures"), html("dl", { class: "cards" }, figures([
    ...Object.entries(counts).map(([outcome, rows]) => [
      outcomeNames[outcome] ?? outcome.replace(/[._]/, " "),
      [whole(rows), live.rates && html("small", {}, rate(live.rates[chosen.name]?.[outcome] ?? 0))],
      outcome === "rejected" && rows > 0 && "failed",
    ]),
    ["State", state === undefined ? "none" : bytes(state)],
  ])));
}
