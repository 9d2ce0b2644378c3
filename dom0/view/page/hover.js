// What lies under the pointer, in words.
import { NOTHING } from "./colours.js";
import { byId, fill, make } from "./dom.js";
import { nameValue } from "./picture.js";
import { findRow, findTime, placeArrow, scene } from "./scene.js";
import { view } from "./state.js";
import { nameLane, formatDuration, formatMany, formatTime, toUnits, trace } from "./trace.js";
import { describeTrackAt } from "./tracks.js";

/** @typedef {{ x: number, y: number }} Point */

const REACH = 4;
const NO_CPU = 0xffff;

/**
 * @param {Point} point
 * @param {import("./picture.js").Arrow} arrow
 */
function measureDistance({ x, y }, arrow) {
  const { x0, y0, x1, y1 } = placeArrow(arrow);
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = Math.min(Math.max(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1), 0), 1);
  return Math.hypot(x0 + along * dx - x, y0 + along * dy - y);
}

/** @param {Point} point */
export function findUnder(point) {
  const { picture } = scene;
  const time = findTime(point.x);
  const row = findRow(point.y);
  const strip = row && picture?.strips.get(row.index);
  const arrows = picture ? [...picture.answer.messages.arrows, ...picture.answer.signals.arrows] : [];
  const near = { from: findTime(point.x - REACH), to: findTime(point.x + REACH) };
  let events = 0;
  if (picture && strip && picture.filter === view.filter) {
    for (let column = picture.findColumn(near.from); column <= picture.findColumn(near.to); column++) {
      events += strip.countEvents(column);
    }
  }
  return {
    time, row, strip, near, events,
    arrow: arrows.find((arrow) => measureDistance(point, arrow) < REACH - 1),
    stroke: strip?.strokes?.find(([from, to]) => from <= time && time < to),
  };
}

/** @param {import("./picture.js").Arrow} arrow */
function describeArrow([from, fromLane, to, toLane, bytes]) {
  const took = to === null ? "Its target does not run in this view" : formatDuration(to - from);
  return [
    bytes ? `A message of ${formatMany(bytes, "byte")}` : "An event channel",
    `From: ${nameLane(trace.lanes[fromLane])}`,
    `To: ${nameLane(trace.lanes[toLane])}`,
    bytes || to === null ? took : `${took} until its target ran`,
  ];
}

/**
 * @param {import("./trace.js").Lane} lane
 * @param {import("./picture.js").Stroke} stroke
 * @param {import("./picture.js").Picture} picture
 */
function describeStroke(lane, [from, to, value, detail], picture) {
  let name = nameValue(lane, value, picture.answer.threads);
  if (lane.kind === "cpu" && value < NOTHING) {
    name += `, vCPU ${detail},`;
  } else if (lane.kind === "vcpu" && value === 0 && detail !== NO_CPU) {
    name += ` on CPU ${detail}`;
  }
  const isCut = to >= Math.min(picture.to, trace.end) || from === 0;
  return `${name} for ${isCut ? "at least " : ""}${formatDuration(to - from)}, from ${formatTime(from)}`;
}

/**
 * @param {import("./trace.js").Lane} lane
 * @param {ReturnType<import("./picture.js").Strip["read"]>} pixel
 * @param {import("./picture.js").Picture} picture
 */
function describePixel(lane, { parts, unknown }, { answer }) {
  const rest = 1 - unknown - parts.reduce((sum, part) => sum + part.share, 0);
  const shares = [
    ...parts.map(({ value, share }) => ({ name: nameValue(lane, value, answer.threads), share })),
    { name: "unknown", share: unknown },
    { name: nameValue(lane, NOTHING, answer.threads), share: rest > 0.01 && parts.length ? rest : 0 },
  ];
  const words = shares.filter(({ share }) => share)
    .map(({ name, share }) => `${name} ${share < 0.01 ? "<1" : Math.round(100 * share)}%`);
  return words.length ? `Of ${formatDuration(answer.column_cycles)}: ${words.join(", ")}` : "";
}

/** @param {Point} point */
function describe(point) {
  const { time, row, strip, events, arrow, stroke } = findUnder(point);
  const { picture } = scene;
  if (arrow) {
    return describeArrow(arrow);
  }
  if (!row) {
    return describeTrackAt(point.y, time);
  }
  if (!picture || !strip || time < picture.answer.from || time >= picture.to) {
    return [];
  }
  const pixel = strip.read(picture.findColumn(time));
  return [
    `${nameLane(row.lane)}, at ${formatTime(time, toUnits(view.to - view.from) / scene.width)}`,
    stroke ? describeStroke(row.lane, stroke, picture) : describePixel(row.lane, pixel, picture),
    pixel.isLost ? "Records are missing here" : "",
    events ? `${formatMany(events, view.filter ? "matching event" : "event")} near here` : "",
  ].filter(Boolean);
}

/** @param {PointerEvent | null} event */
export function showTooltip(event) {
  const tooltip = byId("tooltip");
  const lines = event ? describe({ x: event.offsetX, y: event.offsetY }) : [];
  tooltip.hidden = !lines.length;
  fill(tooltip, ...lines.map((line) => make("p", {}, line)));
  if (event) {
    tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + 16}px`;
  }
}
