// Every element is made here, and strings only ever become text nodes. That is what keeps rows from being read as HTML.

export const byId = id => document.getElementById(id);

const present = children => children.flat(Infinity).filter(child => child || child === 0);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const fill = (element, ...children) => element.replaceChildren(...present(children));

// update is fill for what changes each second. It touches only what differs, so selections and scrolling last.
export const update = (element, ...children) => merge(element, html("div", {}, children));

function merge(old, wanted) {
  const children = [...wanted.childNodes];
  while (old.childNodes.length > children.length) old.lastChild.remove();
  children.forEach((child, i) => {
    const current = old.childNodes[i];
    if (!current) old.append(child);
    else if (current.cloneNode().isEqualNode(child.cloneNode())) merge(current, child);
    else current.replaceWith(child);
  });
}

export const quiet = text => html("p", { class: "quiet" }, text);
export const problem = error => html("p", { class: "problem" }, error.message);

// table takes headings, of which those that start with # are of numbers.
export function table(headings, rows) {
  const align = i => ({ class: headings[i].startsWith("#") && "number" });
  return html("div", { class: "table" }, html("table", {},
    html("thead", {}, html("tr", {}, headings.map((heading, i) => html("th", align(i), heading.replace("#", ""))))),
    html("tbody", {}, rows.map(cells => html("tr", {}, cells.map((cell, i) => html("td", align(i), cell)))))));
}

export const figures = pairs => pairs.map(([name, value, tone = false]) => html("div", { class: tone }, html("dt", {}, name), html("dd", {}, value)));

export const values = row => html("dl", { class: "values" }, figures(row.map(value => [value.port, value.text])));
