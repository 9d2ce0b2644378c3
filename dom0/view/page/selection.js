// The selected event. The address has only its time, lane and id, from which it is found again.
import { ask } from "./api.js";
import { change, view } from "./state.js";

/**
 * As `dump --json` has it.
 * @typedef {object} TraceEvent
 * @property {number | null} time_ns
 * @property {number} time_cycles
 * @property {string | null} host
 * @property {string | null} node
 * @property {number | null} cpu
 * @property {number | null} domain
 * @property {string | null} domain_name
 * @property {number | null} vcpu
 * @property {string | null} event
 * @property {string} id
 * @property {Record<string, any>} fields
 */

/** @typedef {{ lane: number | null, event: TraceEvent }} EventRow */

const MAX_EVENTS = 500;

/** @type {EventRow | null} */
let latest = null;

/**
 * A number that would be rounded becomes a string.
 * @param {{ lane: number | null, line: string }[]} rows
 * @returns {EventRow[]}
 */
export function readRows(rows) {
  /** @param {string} word */
  const protect = (word) => /^-?\d+$/.test(word) && !Number.isSafeInteger(Number(word)) ? `"${word}"` : word;
  return rows.map(({ lane, line }) =>
    ({ lane, event: JSON.parse(line.replace(/"(?:[^"\\]|\\.)*"|[-+.\de]+/g, protect)) }));
}

/** @param {EventRow} row */
function markOf({ lane, event }) {
  return { time: event.time_cycles, lane, id: event.id };
}

/** @param {EventRow} row */
function fitsMark(row) {
  return JSON.stringify(markOf(row)) === JSON.stringify(view.event);
}

/** Several of Xen's records can share all of a mark. @param {EventRow} row */
export function isSelected(row) {
  return fitsMark(row) && (!latest || !fitsMark(latest) || JSON.stringify(row) === JSON.stringify(latest));
}

/** The changes that select it. @param {EventRow} row */
export function selecting(row) {
  latest = row;
  return { event: markOf(row), lane: null, tab: "events" };
}

/**
 * @param {import("./state.js").Range} range
 * @param {number | null} lane
 * @param {string} filter
 * @returns {Promise<EventRow[]>}
 */
export async function listEvents({ from, to }, lane, filter = "") {
  const range = { from: Math.max(Math.floor(from), 0), to: Math.ceil(to) };
  return readRows((await ask("events", { ...range, lanes: lane, filter, count: MAX_EVENTS })).answer.rows);
}

export async function findSelected() {
  const mark = view.event;
  if (!mark || (latest && fitsMark(latest))) {
    return mark && latest;
  }
  return (await listEvents({ from: mark.time, to: mark.time }, mark.lane)).find(fitsMark) ?? null;
}

/**
 * @param {number} time
 * @param {import("./state.js").Range} range
 * @param {number | null} lane
 * @param {string} filter
 */
export async function selectNearest(time, range, lane, filter) {
  const rows = await listEvents(range, lane, filter).catch(() => []);
  /** @param {EventRow} row */
  const measure = (row) => Math.abs(row.event.time_cycles - time);
  if (rows.length) {
    change(selecting(rows.reduce((one, other) => measure(other) < measure(one) ? other : one)));
  }
}
