import { byId } from "./dom.js";

const tabs = [...document.querySelectorAll("[role=tab]")];
const panelOf = tab => tab.getAttribute("aria-controls");
const listeners = new Map();

function widen(wide) {
  document.querySelector("main").classList.toggle("wide", wide);
  byId("widen").ariaPressed = wide;
}

byId("widen").addEventListener("click", () => widen(byId("widen").ariaPressed !== "true"));

export function openTab(name) {
  widen(false);
  for (const tab of tabs) {
    const open = panelOf(tab) === name;
    tab.setAttribute("aria-selected", open);
    tab.tabIndex = open ? 0 : -1;
    byId(panelOf(tab)).hidden = !open;
  }
  listeners.get(name)?.();
}

// whenOpened also calls the listener now, if the tab is open.
export function whenOpened(name, listener) {
  listeners.set(name, listener);
  if (!byId(name).hidden) listener();
}

tabs.forEach((tab, i) => {
  tab.addEventListener("click", () => openTab(panelOf(tab)));
  tab.addEventListener("keydown", event => {
    const next = { ArrowRight: i + 1, ArrowLeft: i - 1, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    tabs.at(next % tabs.length).focus();
    document.activeElement.click();
  });
});

openTab("overview");
