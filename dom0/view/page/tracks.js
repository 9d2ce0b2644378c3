// The tracks of guests' disks and network interfaces: their samples in sight, and those in words.
import { ask } from "./api.js";
import { scene } from "./scene.js";
import { view } from "./state.js";
import { formatCount, formatDuration, formatTime, nameDomain, trace } from "./trace.js";

/** @typedef {[from: number, to: number, value: number, count: number]} Span */
/** @typedef {import("./trace.js").Track} Track */

const MAX_TRACKS = 512;

let spans = /** @type {Map<number, Span[]>} */ (new Map());

/** @param {number} margin */
export function listTrackRowsInSight(margin = 0) {
  return scene.trackRows.filter(({ top, height }) =>
    top + height > scene.scroll - margin && top < scene.scroll + scene.height + margin);
}

/** @param {number} margin */
export async function fetchSamples(margin) {
  const places = listTrackRowsInSight(margin).flatMap((row) => [row.index, ...row.doubts]);
  const wanted = [...new Set(places)].slice(0, MAX_TRACKS);
  if (wanted.length) {
    const question = { from: view.from, to: view.to, lanes: wanted.join(), count: Math.ceil(scene.width) };
    const { answer } = await ask("samples", question);
    spans = new Map(wanted.map((index, i) => [index, answer.tracks[i]]));
  }
}

/** @param {import("./rows.js").TrackRow} row */
export function listSpans({ index, doubts }) {
  return { known: spans.get(index) ?? [], unknown: doubts.flatMap((each) => spans.get(each) ?? []) };
}

/** @param {Track} track */
export function nameTrack(track) {
  return `${nameDomain(track)}, ${track.name}`;
}

/** @param {number} value */
function formatValue(value) {
  return value < 100 ? value.toFixed(2) : formatCount(Math.round(value));
}

/**
 * @param {number} y
 * @param {number} time
 */
export function describeTrackAt(y, time) {
  const row = scene.trackRows.find(({ top, height }) => y + scene.scroll >= top && y + scene.scroll < top + height);
  if (!row || !spans.has(row.index)) {
    return [];
  }
  const track = trace.tracks[row.index];
  const { known, unknown } = listSpans(row);
  /** @param {Span} each */
  const isThen = ([from, to]) => from <= time && time < to;
  const span = track.kind === "figure" ? known.find(isThen) : undefined;
  const isUnknown = unknown.some(isThen);
  return [
    nameTrack(track),
    span ? `${span[3] > 1 ? "At most " : ""}${formatValue(span[2])} for ${formatDuration(span[1] - span[0])}, ` +
      `from ${formatTime(span[0])}` : "",
    isUnknown ? "The device was not sampled here" : "",
    span || isUnknown ? "" : "No sample has this figure here",
    track.kind === "figure" ? `The full height is ${formatValue(track.peak)}` : "",
  ].filter(Boolean);
}
