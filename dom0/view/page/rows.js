// Where each lane lies, and the labels at their left.
import { button, make } from "./dom.js";
import { domains, keyOf, nameDomain, nameLane, formatMany, trace } from "./trace.js";
import { nameTrack } from "./tracks.js";

/**
 * @typedef {object} Row
 * @property {number} index among the trace's lanes
 * @property {import("./trace.js").Lane} lane
 * @property {number} top
 * @property {number} height
 */

/**
 * @typedef {object} TrackRow
 * @property {number} index among the trace's tracks
 * @property {number[]} doubts the tracks that say when it is not known
 * @property {number} top
 * @property {number} height
 */

export const MIN_LABELLED_HEIGHT = 13;
const ALL_CPUS_HEIGHT = 256;
const HEADING_HEIGHT = 22;
const GROUP_GAP = 5;

/** @param {number} count of all lanes */
function chooseHeight(count) {
  if (count <= 12) {
    return 26;
  }
  return count <= 24 ? 19 : 15;
}

/**
 * @param {HTMLElement} label
 * @param {number} top
 * @param {number} height
 */
function place(label, top, height) {
  Object.assign(label.style, { top: `${top}px`, height: `${height}px` });
  return label;
}

/**
 * @param {Row} row
 * @param {boolean} isFirst of its domain
 */
function makeLabel({ index, lane, top, height }, isFirst) {
  const owner = lane.kind === "cpu" ? [] : [
    make("i", { className: isFirst ? `d${lane.colour}` : "" }),
    (isFirst || lane.kind === "vcpu") && make("b", { className: isFirst ? "" : "again" }, nameDomain(lane)),
  ];
  const own = { cpu: `CPU ${lane.number}`, vcpu: `vCPU ${lane.number}`, guest: "inside" }[lane.kind];
  const label = make("div", { title: nameLane(lane) }, ...owner, make("span", {}, own));
  label.dataset.lane = String(index);
  return place(label, top, Math.max(height, MIN_LABELLED_HEIGHT));
}

/** The tracks that get a row, by domain. A fault has one only if its device has no figure. */
function groupTracks() {
  const groups = /** @type {Map<string, Pick<TrackRow, "index" | "doubts">[]>} */ (new Map());
  const doubts = /** @type {Map<string, number>} */ (new Map());
  /** @param {import("./trace.js").Track} track */
  const keyOfDevice = (track) => `${keyOf(track)}/${track.device}`;

  for (const [index, track] of trace.tracks.entries()) {
    if (track.kind !== "figure") {
      doubts.set(track.kind === "fault" ? keyOfDevice(track) : String(track.host), index);
    }
  }
  for (const [index, track] of trace.tracks.entries()) {
    const isAlone = !index || keyOfDevice(trace.tracks[index - 1]) !== keyOfDevice(track);
    if (track.kind === "figure" || (track.kind === "fault" && isAlone)) {
      const group = groups.get(keyOf(track)) ?? [];
      group.push({ index, doubts: [keyOfDevice(track), String(track.host)].flatMap((key) => doubts.get(key) ?? []) });
      groups.set(keyOf(track), group);
    }
  }
  return groups;
}

/**
 * @param {boolean} areCpusWide or else many CPUs share the room of a few
 * @param {() => void} switchWidth
 */
export function layOut(areCpusWide, switchWidth) {
  const cpuCount = trace.lanes.filter((lane) => lane.kind === "cpu").length;
  const usual = chooseHeight(trace.lanes.length);
  const narrow = Math.max(Math.floor(ALL_CPUS_HEIGHT / Math.max(cpuCount, 1)), 1);
  const canNarrow = narrow < MIN_LABELLED_HEIGHT;
  const cpuHeight = canNarrow && !areCpusWide ? narrow : usual;
  const labelStep = 2 ** Math.max(Math.ceil(Math.log2(MIN_LABELLED_HEIGHT / cpuHeight)), 0);
  const rows = /** @type {Row[]} */ ([]);
  const labels = /** @type {HTMLElement[]} */ ([]);
  const trackRows = /** @type {TrackRow[]} */ ([]);
  const groups = groupTracks();
  let top = 0;

  /** @param {string} key of a domain */
  const addTracks = (key) => {
    for (const each of groups.get(key) ?? []) {
      const track = trace.tracks[each.index];
      labels.push(place(make("div", { title: nameTrack(track) },
        !domains.has(key) && make("b", {}, nameDomain(track)), make("span", {}, track.name)), top, usual));
      trackRows.push({ ...each, top, height: usual });
      top += usual;
    }
    groups.delete(key);
  };

  for (const [index, lane] of trace.lanes.entries()) {
    const earlier = trace.lanes[index - 1];
    const isFirst = !earlier || keyOf(earlier) !== keyOf(lane);
    top += isFirst ? GROUP_GAP : 0;
    if (earlier?.host !== lane.host && (trace.hosts.length > 1 || canNarrow)) {
      const own = trace.lanes.filter((each) => each.kind === "cpu" && each.host === lane.host);
      labels.push(place(make("div", { className: "heading" }, make("b", {}, trace.hosts[lane.host]),
        make("span", {}, formatMany(own.length, "CPU")),
        canNarrow && button(areCpusWide ? "Narrow" : "Widen", switchWidth)), top, HEADING_HEIGHT));
      top += HEADING_HEIGHT + 2;
    }
    const row = { index, lane, top, height: lane.kind === "cpu" ? cpuHeight : usual };
    if (lane.kind !== "cpu" || lane.number % labelStep === 0) {
      labels.push(makeLabel(row, isFirst));
    }
    rows.push(row);
    top += row.height;
    if (index + 1 === trace.lanes.length || keyOf(trace.lanes[index + 1]) !== keyOf(lane)) {
      addTracks(keyOf(lane));
    }
  }
  // These domains have no lane of their own.
  [...groups.keys()].forEach(addTracks);
  return { rows, trackRows, labels, height: top + GROUP_GAP };
}
