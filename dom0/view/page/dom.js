// Making elements. A string is always text, and never markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {{ [Key in keyof HTMLElementTagNameMap[Tag]]?: unknown }} properties
 * @param {...Child} children
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} label
 * @param {() => unknown} act
 * @param {Partial<HTMLButtonElement>} properties
 */
export function button(label, act, properties = {}) {
  return make("button", { type: "button", onclick: act, ...properties }, label);
}

/**
 * @param {string} text
 * @param {string} className
 */
export function paragraph(text, className = "faint") {
  return make("p", { className }, text);
}

/** @param {string[]} notes */
export function noteList(notes) {
  return notes.length > 0 &&
    make("ul", { className: "notes" }, ...notes.map((note) => make("li", {}, note)));
}

/**
 * @typedef {object} Row
 * @property {Child[]} cells
 * @property {() => unknown} [follow] for a click, or Enter
 */

/**
 * A heading that begins with ">" is of numbers.
 * @param {string[]} headings
 * @param {Row[]} rows
 */
export function table(headings, rows) {
  const classes = headings.map((heading) => heading.startsWith(">") ? "number" : "");
  const head = headings.map((heading, i) =>
    make("th", { className: classes[i] }, heading.replace(/^>/, "")));
  const body = rows.map(({ cells, follow }) => {
    const row = make("tr", {}, ...cells.map((cell, i) => make("td", { className: classes[i] }, cell)));
    if (follow) {
      Object.assign(row, { className: "link", tabIndex: 0, onclick: follow });
      row.onkeydown = (event) => void (event.key === "Enter" && follow());
    }
    return row;
  });
  return make("table", {}, make("thead", {}, make("tr", {}, ...head)), make("tbody", {}, ...body));
}

/** @param {number} share from 0 to 1 */
export function bar(share) {
  const element = make("div", { hidden: !(share > 0) });
  element.style.width = `${100 * share}%`;
  return element;
}
