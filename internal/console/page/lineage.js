import { latestOnly } from "./api.js";
import { byId, fill, html, problem, quiet, values } from "./dom.js";
import { whole } from "./format.js";
import { openTab } from "./tabs.js";

const askLatest = latestOnly();
const result = byId("trace");

let tables = [];
function chosenTable() {
  const step = tables.find(step => step.name === byId("table").value);
  return step?.columns ? { ...step, ports: step.columns, key: step.table_key } : step;
}

export function offerTables(steps, locked) {
  tables = steps.filter(step => step.traceable);
  byId("by-row").hidden = !tables.length;
  byId("by-record").hidden = Boolean(locked);
  fill(result, locked && quiet(locked.message));
  fill(byId("table"), tables.map(step => html("option", {}, step.name)));
  if (tables.length) askForKey();
}

export function chooseTable(name) {
  openTab("lineage");
  byId("table").value = name;
  askForKey();
  byId("conditions").querySelector("input").focus();
}

export function traceRecord(at) {
  openTab("lineage");
  byId("at").value = at;
  byId("at").focus();
  trace({ at });
}

function askForKey() {
  const { key = [], ports } = chosenTable(), shown = key.filter(name => ports.some(port => port.name === name));
  fill(byId("conditions"), (shown.length ? shown : [ports[0].name]).map(condition));
}

const condition = column => html("div", { class: "fields" },
  html("select", { "aria-label": "Column" }, chosenTable().ports.map(({ name }) => html("option", { selected: name === column && "" }, name))),
  "=", html("input", { "aria-label": "Value", placeholder: "any value", spellcheck: "false" }));

byId("table").addEventListener("change", askForKey);

byId("add-condition").addEventListener("click", () => byId("conditions").appendChild(condition()).firstChild.focus());

byId("by-row").addEventListener("submit", event => {
  event.preventDefault();
  const given = [...byId("conditions").children].map(row => [["column", row.firstChild.value], ["value", row.lastChild.value]]);
  trace([["step", byId("table").value], ...given.filter(([, [, value]]) => value !== "").flat()]);
});

byId("by-record").addEventListener("submit", event => {
  event.preventDefault();
  trace({ at: byId("at").value });
});

async function trace(query) {
  fill(result, quiet("Running its records again…"));
  try {
    fill(result, describe(await askLatest("lineage", query)));
  } catch (error) {
    fill(result, problem(error));
  }
  result.scrollIntoView({ block: "nearest" });
}

const place = ({ topic, partition, offset }) => `${topic}:${partition}:${offset}`;

const describe = ({ row, more, groups = [], roots, summed, notes = [], trace_id, jaeger, unsent }) => [
  html("p", { class: "fields spread" },
    html("span", { class: "quiet" }, "Trace ", html("code", {}, trace_id)),
    jaeger ? html("a", { href: jaeger, target: "_blank", rel: "noreferrer" }, "Open in Jaeger") : html("span", { class: "quiet" }, `Not in Jaeger: ${unsent}`)),
  notes.map(note => html("p", { class: "notice" }, `Note: ${note}`)),
  row && [html("h2", {}, more ? "The first row that matches" : "The row"), values(row)],
  groups.map(describeGroup),
  roots?.map(root => [html("h2", {}, "Re-run of ", html("code", {}, place(root.record))), path(root)]),
  summed && [html("h2", {}, "Other records that went into it"), summed.map(root => [html("p", {}, html("code", {}, place(root.record))), root.changed?.map(values)])],
];

const describeGroup = ({ aggregator, rows, traced, group, window_start, window_end }) => [
  html("p", {}, html("b", {}, aggregator), ` made it from ${whole(rows)} ${rows === 1 ? "row" : "rows"}`,
    traced < rows && `, of which ${traced} are traced`, "."),
  values([...group ?? [], ...window_start ? [{ port: "window", text: `${window_start} to ${window_end}` }] : []]),
];

// path indents only where the rows go more than one way.
function path(branch) {
  const items = [];
  for (; branch; branch = branch.children?.length === 1 ? branch.children[0] : undefined) {
    items.push(html("li", { class: branch.failed ? "failed" : false },
      html("b", {}, branch.step), " ", html("span", { class: "outcome" }, branch.outcome), branch.changed?.map(values),
      branch.children?.length > 1 && branch.children.map(path)));
  }
  return html("ol", { class: "path" }, items);
}
