import { ask, latestOnly } from "./api.js";
import { byId, fill, html, problem, quiet, values } from "./dom.js";
import { moment, whole } from "./format.js";
import { traceRecord } from "./lineage.js";

const askLatest = latestOnly();
const partialNote = "Only the start of the topic could be read in time. streamer dlq reads all of it.";

byId("recount").addEventListener("click", showCauses);

export async function showCauses() {
  const list = byId("causes");
  const opened = new Set([...list.querySelectorAll("details[open]")].map(details => details.dataset.cause));
  if (!list.querySelector("details")) fill(list, quiet("Counting…"));
  try {
    const { causes = [], partial } = await askLatest("causes");
    fill(list, partial ? quiet(partialNote) : !causes.length && html("p", {}, "There are no dead letters."), causes.map(cause => {
      const key = `${cause.step} ${cause.code}`, letters = html("div");
      return html("details", { "data-cause": key, open: opened.has(key) && "", toggle: ({ target }) => target.open && showLetters(letters, cause) },
        html("summary", {},
          html("b", {}, cause.step), " ", html("span", { class: "tag" }, cause.code), html("b", { class: "failed total" }, whole(cause.count)),
          html("meter", { value: cause.count, max: causes[0].count, "aria-hidden": true }),
          html("span", { class: "last" }, cause.error)),
        letters);
    }));
  } catch (error) {
    fill(list, problem(error));
  }
}

async function showLetters(list, { step, code, count }) {
  fill(list, quiet("Reading…"));
  try {
    const { letters = [], partial } = await ask("letters", { step, code });
    fill(list, partial ? quiet(partialNote) : letters.length < count && quiet(`The newest ${letters.length}.`), letters.map(letter => html("article", {},
      html("div", { class: "fields spread" },
        html("span", { class: "quiet" }, moment(letter.failed_at)),
        letter.at && html("button", { click: () => traceRecord(letter.at) }, `Trace ${letter.at}`)),
      html("p", { class: "failed" }, letter.error),
      letter.row ? values(letter.row) : letter.record && html("pre", {}, letter.record))));
  } catch (error) {
    fill(list, problem(error));
  }
}
