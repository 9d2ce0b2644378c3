// The filter's box. Only a filter that the server accepts reaches the view.
import { isCancelled, LatestRequest } from "./api.js";
import { complete } from "./completion.js";
import { byId, fill, make, noteList, paragraph } from "./dom.js";
import { change, onChange, view } from "./state.js";

const request = new LatestRequest();
const input = /** @type {HTMLInputElement} */ (byId("filter"));
let offer = complete("!!");
let chosen = -1;

function showPopup() {
  const isOffering = offer.list.length > 0;
  fill(byId("completions"), ...offer.list.map(({ text, hint }, i) =>
    make("li", { role: "option", ariaSelected: String(i === chosen), onmousedown: (/** @type {Event} */ event) => {
      event.preventDefault();
      accept(i);
    } }, make("code", {}, text), make("span", { className: "faint" }, hint))));
  input.ariaExpanded = String(isOffering);
  byId("filter-popup").hidden = !isOffering && Boolean(byId("filter-fault").hidden);
}

function suggest() {
  offer = complete(input.value.slice(0, input.selectionStart ?? 0));
  chosen = -1;
  byId("filter-fault").hidden = true;
  input.ariaInvalid = "false";
  showPopup();
}

function stopOffering() {
  offer = { start: 0, list: [] };
  chosen = -1;
  showPopup();
}

/** @param {number} place */
function accept(place) {
  const { text } = offer.list[place];
  const caret = input.selectionStart ?? 0;
  const hasQuote = text.endsWith('"') && input.value[caret] === '"';
  input.setRangeText(`${text} `, offer.start, caret + Number(hasQuote), "end");
  suggest();
}

/**
 * @param {string} text
 * @param {number} column
 */
function pointAt(text, column) {
  const signs = [...text];
  const [, word, rest] = /^("[^"]*"?|\w+|.?)(.*)$/su.exec(signs.slice(column).join("")) ?? [];
  return make("pre", {}, signs.slice(0, column).join(""), make("mark", {}, word || "…"), rest);
}

/** Returns whether the filter is valid. @param {string} text */
async function check(text) {
  const { answer, notes } = await request.ask("filter", { filter: text }).catch((error) => {
    if (isCancelled(error)) {
      throw error;
    }
    return { answer: { fault: error.message, column: 0 }, notes: [] };
  });
  fill(byId("filter-fault"), answer.fault && pointAt(text, answer.column),
    answer.fault && paragraph(answer.fault, "alarm"), noteList(notes));
  byId("filter-fault").hidden = !answer.fault && !notes.length;
  input.ariaInvalid = String(Boolean(answer.fault));
  stopOffering();
  return !answer.fault;
}

async function apply() {
  const filter = input.value.trim();
  input.ariaBusy = "true";
  if (await check(filter).finally(() => void (input.ariaBusy = "false"))) {
    change({ filter, tab: filter && view.tab === "summary" ? "events" : view.tab });
    byId("scroller").focus();
  }
}

/** @param {KeyboardEvent} event */
function press(event) {
  const count = offer.list.length;
  if ((event.key === "ArrowDown" || event.key === "ArrowUp") && count) {
    chosen = event.key === "ArrowDown" ? (chosen + 1) % count : (Math.max(chosen, 0) + count - 1) % count;
    showPopup();
  } else if (event.key === "Tab" && !event.shiftKey && count && (input.value || chosen >= 0)) {
    accept(Math.max(chosen, 0));
  } else if (event.key === "Enter" && chosen >= 0) {
    accept(chosen);
  } else if (event.key === "Enter") {
    apply().catch(() => null);
  } else if (event.key === "Escape") {
    input.value = view.filter;
    suggest();
    byId("scroller").focus();
  } else {
    return;
  }
  event.preventDefault();
}

/** A filter in the page's address needs checking too. */
async function takeFromView() {
  if (input.value.trim() !== view.filter) {
    input.value = view.filter;
    if (!await check(view.filter)) {
      const typed = input.value;
      change({ filter: input.value = "" });
      input.value = typed;
    }
  }
}

export async function startFilter() {
  byId("filter-box").hidden = false;
  Object.assign(input, { oninput: suggest, onfocus: suggest, onkeydown: press, onblur: stopOffering });
  onChange(["filter"], () => void takeFromView().catch(() => null));
  await takeFromView();
}
