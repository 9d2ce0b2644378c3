// Any report, from the layout that `report --layout` gives. Nothing here knows one by name.
import { bar, make, paragraph, table } from "./dom.js";
import { around, jump } from "./state.js";
import { keyOf, formatCount, toCycles, trace } from "./trace.js";

/**
 * @typedef {object} Place
 * @property {number} from_cycles
 * @property {number} to_cycles
 * @property {number | null} host
 * @property {number | null} domain
 * @property {number | null} vcpu
 */

/** @typedef {{ cells: string[], buckets: { from: string, to: string, count: number }[] }} Histogram */

/**
 * A line, or a table.
 * @typedef {object} Item
 * @property {string} [line]
 * @property {string | null} name
 * @property {string | null} title
 * @property {"rows" | "facts" | "intervals" | "histograms"} shape
 * @property {{ label: string, is_number: boolean }[]} columns
 * @property {{ cells: string[], place: Place | null }[]} [rows]
 * @property {Histogram[]} [histograms]
 * @property {number} more
 */

const REACH_OF_INSTANT = 1e6;

/** @param {Place} place */
export function goToPlace(place) {
  const { from_cycles: from, to_cycles: to } = place;
  const reach = to > from ? 0 : toCycles(REACH_OF_INSTANT);
  const lane = trace.lanes.findIndex((each) =>
    keyOf(each) === keyOf(place) && each.number === (place.vcpu ?? each.number));
  jump({
    ...around({ from: from - reach, to: to + reach }),
    range: { from, to: Math.max(to, from + 1) },
    lane: lane < 0 ? null : lane,
    event: null,
  });
}

/** @param {Histogram} histogram */
function drawHistogram({ cells, buckets }) {
  const most = Math.max(...buckets.map(({ count }) => count));
  return make("figure", { className: "histogram" },
    make("figcaption", {}, ...cells.map((cell) => make("span", {}, cell))),
    make("table", {}, ...buckets.map(({ from, to, count }) =>
      make("tr", { title: `From ${from} to ${to}` }, make("td", { className: "number" }, from),
        make("td", { className: "number" }, formatCount(count)),
        make("td", { className: "bar" }, bar(count / most))))));
}

/** @param {Item} item */
function drawBody({ shape, columns, rows = [], histograms, more }) {
  const labels = columns.map(({ label }) => label);
  const rest = more > 0 && paragraph(`and ${formatCount(more)} more`);
  if (histograms) {
    return [...histograms.map(drawHistogram), rest];
  }
  if (shape === "facts") {
    return [make("table", {}, ...labels.map((label, i) =>
      make("tr", {}, make("td", { className: "faint" }, label), make("td", {}, rows[0].cells[i]))))];
  }
  const headings = labels.map((label, i) => (columns[i].is_number ? ">" : "") + label);
  return [table(headings, rows.map(({ cells, place }) =>
    ({ cells, follow: place ? () => goToPlace(place) : undefined }))), rest];
}

/** A table that the text leaves out is folded, and comes last. @param {Item[]} layout */
export function drawLayout(layout) {
  const folded = layout.filter((item) => item.title === null);
  return make("div", { className: "items" },
    ...layout.filter((item) => item.title !== null).map((item) => item.line === undefined
      ? make("section", {}, item.title && make("h3", {}, item.title), ...drawBody(item))
      : paragraph(item.line, "")),
    ...folded.map((item) => make("details", { open: folded.length === layout.length || Boolean(item.histograms) },
      make("summary", {}, item.name?.replaceAll("_", " ")), ...drawBody(item))));
}

/** @param {Item[]} layout */
export function listIntervals(layout) {
  return layout.flatMap((item) => item.shape === "intervals" ? item.rows ?? [] : [])
    .flatMap(({ place }) => place ? { from: place.from_cycles, to: place.to_cycles } : []);
}
