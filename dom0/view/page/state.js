// What is being looked at. The address holds all of it, after its #.
import { trace } from "./trace.js";

/** @typedef {{ from: number, to: number }} Range */
/** @typedef {{ time: number, lane: number | null, id: string }} EventMark */

export const MIN_CYCLES = 64;
const WRITE_DELAY_MS = 150;

const DEFAULTS = {
  from: 0,
  to: 1,
  filter: "",
  range: /** @type {Range | null} */ (null),
  event: /** @type {EventMark | null} */ (null),
  lane: /** @type {number | null} */ (null),
  focus: "",
  tab: "summary",
  report: "latency",
  subject: "",
  settings: "",
};
const TEXTS = /** @type {const} */ (["filter", "focus", "tab", "report", "subject", "settings"]);

/** @typedef {typeof DEFAULTS} View */

export const view = { ...DEFAULTS };

/** @type {{ keys: (keyof View)[], callback: () => void }[]} */
const listeners = [];
let writeTimer = 0;

/**
 * @param {(keyof View)[]} keys
 * @param {() => void} callback
 */
export function onChange(keys, callback) {
  listeners.push({ keys, callback });
}

/**
 * A range of that length, moved into the trace.
 * @param {number} from
 * @param {number} to
 */
export function fit(from, to) {
  const length = Math.round(Math.min(Math.max(to - from, MIN_CYCLES), trace.end));
  const start = Math.min(Math.max(Math.round((from + to - length) / 2), 0), trace.end - length);
  return { from: start, to: start + length };
}

function formatAddress() {
  const words = new URLSearchParams({ from: String(view.from), to: String(view.to) });
  for (const key of TEXTS.filter((each) => view[each] !== DEFAULTS[each])) {
    words.set(key, view[key]);
  }
  if (view.range) {
    words.set("range", `${view.range.from}-${view.range.to}`);
  }
  if (view.event) {
    words.set("event", `${view.event.time}-${view.event.lane ?? ""}-${view.event.id}`);
  }
  if (view.lane !== null) {
    words.set("lane", String(view.lane));
  }
  return `#${words}`;
}

/** @param {Partial<View>} changes */
export function change(changes) {
  const earlier = { ...view };
  Object.assign(view, changes);
  clearTimeout(writeTimer);
  writeTimer = setTimeout(() => history.replaceState(null, "", formatAddress()), WRITE_DELAY_MS);
  for (const { keys, callback } of listeners) {
    if (keys.some((key) => JSON.stringify(earlier[key]) !== JSON.stringify(view[key]))) {
      callback();
    }
  }
}

/** A change that Back undoes. @param {Partial<View>} changes */
export function jump(changes) {
  history.replaceState(null, "", formatAddress());
  change(changes);
  history.pushState(null, "", formatAddress());
}

/** The range, widened by its own length on each side. @param {Range} range */
export function around({ from, to }) {
  return fit(2 * from - to, 2 * to - from);
}

/** @param {string | null | undefined} text */
function parseNumber(text) {
  return text && /^\d{1,16}$/.test(text) ? Number(text) : null;
}

export function readAddress() {
  const words = new URLSearchParams(location.hash.slice(1));
  const [from, to] = (words.get("range") ?? "").split("-").map(parseNumber);
  const [time, lane, id] = (words.get("event") ?? "").split("-");
  const eventTime = parseNumber(time);
  change({
    ...Object.fromEntries(TEXTS.map((key) => [key, words.get(key) ?? DEFAULTS[key]])),
    ...fit(parseNumber(words.get("from")) ?? trace.from, parseNumber(words.get("to")) ?? trace.to),
    range: from !== null && to && to > from ? { from, to } : null,
    event: eventTime === null ? null : { time: eventTime, lane: parseNumber(lane), id: id ?? "" },
    lane: parseNumber(words.get("lane")),
  });
}
