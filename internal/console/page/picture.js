// The graph, which the process has laid out: its counts, its keys and its zoom.
import { byId, fill, html, update } from "./dom.js";
import { brief, count, rate } from "./format.js";
import { openTab } from "./tabs.js";

const frame = byId("picture");
const smallest = 0.1, leastReadable = 0.8, largest = 2;

let picture, steps = [], boxes = [], links = [], open;
let scale = 1, zoomed = false;

export function drawPicture(text, allSteps, openStep) {
  const first = !picture;
  picture = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  picture.querySelector("title").remove();
  picture.setAttribute("role", "group");
  picture.setAttribute("aria-label", "Steps. The arrow keys move between them, and Enter opens one.");
  [steps, open] = [allSteps, openStep];
  boxes = [...picture.querySelectorAll(".step")];
  links = [...picture.querySelectorAll(".link")];
  boxes.forEach((box, i) => {
    box.setAttribute("role", "button");
    box.setAttribute("tabindex", i ? -1 : 0);
    box.addEventListener("click", () => open(i));
    box.addEventListener("keydown", event => press(event, i));
    box.addEventListener("focus", () => makeTabStop(i));
  });
  for (const stub of picture.querySelectorAll(".dead")) stub.addEventListener("click", () => openTab("letters"));
  fill(frame, picture);
  fill(byId("find"), html("option", { value: "" }, "Go to a step…"), steps.map((step, i) => html("option", { value: i }, step.name)));
  if (zoomed) zoom(scale);
  else fitWidth();
  if (first) frame.scrollLeft = centre(0).x * scale - frame.clientWidth / 2;
}

export function showCounts({ counts = {}, rates }) {
  for (const link of links) {
    const { from, route } = link.dataset;
    const outcome = route === "errors" ? "rejected" : route ? `route.${route}` : "out";
    const rows = counts[steps[from].name]?.[outcome] ?? 0, perSecond = rates?.[steps[from].name]?.[outcome] ?? 0;
    link.classList.toggle("empty", rows === 0);
    const stub = link.classList.contains("dead");
    update(link.querySelector(".count"), stub && rows >= 10_000 ? brief(rows) : count(rows));
    update(link.querySelector(".rate"), rates && (perSecond > 0 || !stub) && rate(perSecond));
  }
}

export function markStep(index) {
  boxes.forEach((box, i) => box.classList.toggle("chosen", i === index));
  for (const link of links) link.classList.toggle("chosen", [link.dataset.from, link.dataset.to].includes(String(index)));
  byId("find").value = index;
  makeTabStop(index);
}

const makeTabStop = index => boxes.forEach((box, i) => box.setAttribute("tabindex", i === index ? 0 : -1));

function centre(index) {
  const { x, y, width } = boxes[index].querySelector(".box").getBBox();
  return { x: x + width / 2, y };
}

function press(event, index) {
  if (event.key === "Enter" || event.key === " ") {
    event.preventDefault();
    return open(index);
  }
  const [dx, dy] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
  if (dx === undefined || event.altKey) return;
  event.preventDefault();
  const here = centre(index);
  const ahead = boxes.map((box, i) => ({ box, x: centre(i).x - here.x, y: centre(i).y - here.y }))
    .filter(({ x, y }) => dy ? y * dy > 1 : Math.abs(y) <= 1 && x * dx > 0);
  ahead.sort((a, b) => Math.abs(a.y) - Math.abs(b.y) || Math.abs(a.x) - Math.abs(b.x));
  ahead[0]?.box.focus({ preventScroll: true });
  ahead[0]?.box.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// zoom keeps the middle of the frame where it is.
function zoom(wanted) {
  const { width, height } = picture.viewBox.baseVal;
  const x = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth, y = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
  const atTop = frame.scrollTop === 0;
  scale = Math.min(Math.max(wanted, smallest), largest);
  picture.setAttribute("width", Math.floor(width * scale));
  picture.setAttribute("height", Math.floor(height * scale));
  frame.scrollTo(x * frame.scrollWidth - frame.clientWidth / 2, atTop ? 0 : y * frame.scrollHeight - frame.clientHeight / 2);
}

const fitWidth = () => zoom(Math.min(Math.max(frame.clientWidth / picture.viewBox.baseVal.width, leastReadable), 1));
const fitWhole = () => Math.min(frame.clientWidth / picture.viewBox.baseVal.width, frame.clientHeight / picture.viewBox.baseVal.height, 1);

for (const [id, wanted] of [["zoom-in", () => scale * 1.25], ["zoom-out", () => scale / 1.25], ["zoom-fit", fitWhole]]) {
  byId(id).addEventListener("click", () => {
    if (!picture) return;
    zoomed = true;
    zoom(wanted());
  });
}

new ResizeObserver(() => picture && !zoomed && fitWidth()).observe(frame, { box: "border-box" });

byId("find").addEventListener("change", ({ target: { value } }) => {
  if (value === "") return;
  open(Number(value), { stay: true });
  boxes[value].scrollIntoView({ block: "center", inline: "center" });
});

frame.addEventListener("pointermove", event => {
  if (event.pointerType === "mouse" && event.buttons === 1) frame.scrollBy(-event.movementX, -event.movementY);
});
