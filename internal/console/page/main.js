import { ask, forgetToken, keepToken } from "./api.js";
import { byId, figures, fill, html, problem, quiet, update } from "./dom.js";
import { clock, count, duration, rate, whole } from "./format.js";
import { showCauses } from "./letters.js";
import { offerTables } from "./lineage.js";
import { showOverview } from "./overview.js";
import { drawPicture, showCounts } from "./picture.js";
import { offerSteps, openStep, showFigures } from "./step.js";
import { whenOpened } from "./tabs.js";

const pollEvery = 1000, patience = 10_000, historySpan = 3_600_000;

let live, answeredAt, history = [];
// drawn names the plan and the access that the graph and the steps were fetched for.
let drawn, wrongToken, timer;

async function poll() {
  clearTimeout(timer);
  try {
    const latest = await ask("live", { since: history.at(-1)?.at ?? 0 }, AbortSignal.timeout(patience));
    if (latest.topology !== live?.topology) history = []; // another feed may have taken the port
    live = latest;
    answeredAt = Date.now();
    show();
  } catch (error) {
    if (error.status === undefined) throw error;
    showSilence(error);
  } finally {
    clearTimeout(timer);
    timer = setTimeout(() => document.hidden ? document.addEventListener("visibilitychange", poll, { once: true }) : poll(), pollEvery);
  }
}

function show() {
  history.push(...(live.history ?? []).filter(point => point.at > (history.at(-1)?.at ?? 0)));
  history = history.filter(point => point.at > history.at(-1).at - historySpan);
  document.querySelector("main").hidden = false;
  document.body.classList.toggle("stale", Boolean(live.stale));
  update(byId("name"), live.topology);
  if (drawn !== live.view + live.full) draw();
  showState(live.stale || live.waiting ? "waiting" : live.at ? "running" : "starting", [
    live.waiting?.map(cause => `Waiting for ${cause}`),
    live.stale && (live.at ? `The figures are those of ${clock(live.at)}. ` : "") + `New ones cannot be read from ${live.waiting ? "Kafka." : live.stale}`,
    live.replay && "A replay is running, or was interrupted; streamer status says how to resume it.",
  ]);
  showLive(live.stale ? { ...live, rates: undefined } : live);
}

function showLive(shown) {
  showTotals(shown);
  showCounts(shown);
  showFigures(shown);
  showOverview(shown, history);
}

function showSilence(error) {
  if (error.status === 401 || error.status === 403) {
    if (forgetToken()) wrongToken = error.message;
    showLogin(error);
    showState("locked", []);
    document.querySelector("main").hidden = true;
    drawn = undefined;
  } else if (error.status !== 0) {
    showState("starting", [`${error.message}…`]);
  } else {
    const since = live ? ` since ${clock(answeredAt)}, and these are its last figures` : "";
    showState("gone", [`The process has stopped, or cannot be reached. It has not answered${since}. The page goes on by itself when it is back.`]);
    document.body.classList.add("stale");
    if (live) showLive({ ...live, rates: undefined });
  }
}

function showState(state, notices) {
  document.title = [live?.topology, state === "running" ? "streamer" : state].filter(Boolean).join(" · ");
  byId("state").className = `state ${state}`;
  update(byId("state"), state);
  update(byId("notices"), notices.flat().filter(Boolean).map(text => html("p", { class: `notice ${state}` }, text)));
}

function showLogin(refusal) {
  byId("login").hidden = !refusal;
  byId("login-fields").hidden = refusal?.status !== 401;
  update(byId("login-why"), wrongToken ?? refusal?.message);
}

function showTotals({ counts = {}, rates, sources = [] }) {
  const sum = numbers => numbers.reduce((total, n) => total + (n ?? 0), 0);
  const total = outcome => sum(Object.values(counts).map(outcomes => outcomes[outcome]));
  const read = from => sum(sources.map(({ source }) => from[source]?.in));
  const ages = Object.values(history.at(-1)?.age ?? {});
  update(byId("totals"), figures([
    ["Read", count(read(counts))],
    ["Rate", rates ? rate(read(rates)) : "–"],
    ["Lag", sources.some(source => "lag" in source) ? whole(sum(sources.map(source => source.lag))) : "–"],
    ["Freshness", ages.length ? duration(Math.min(...ages)) : "–"],
    ["Dead letters", count(total("dead_letters")), total("dead_letters") > 0 && "failed"],
  ]));
}

// draw runs beside the polling, as a large graph takes a while to lay out.
async function draw() {
  const wanted = drawn = live.view + live.full;
  if (!byId("picture").firstChild) fill(byId("picture"), quiet("Laying the graph out…"));
  const [graph, details] = await Promise.all([ask("graph"), ask("steps")].map(reply => reply.catch(error => error)));
  if (drawn !== wanted) return;
  if (graph.status === 0 || details.status === 0) return void (drawn = undefined);
  if (graph instanceof Error) return fill(byId("picture"), problem(graph));
  const locked = details instanceof Error && details;
  const steps = graph.steps.map((step, i) => ({ ...step, ...details[i] }));
  showLogin(locked);
  drawPicture(graph.svg, steps, openStep);
  offerSteps(steps, locked);
  offerTables(steps, locked);
  whenOpened("letters", showCauses);
  showLive(live);
}

byId("login").addEventListener("submit", event => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  byId("token").value = "";
  wrongToken = undefined;
  poll();
});

poll();
