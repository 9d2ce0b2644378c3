// Drawing the scene: the lanes, and the ruler above them.
import { colour, colourOfValue, contrast, NOTHING, UNKNOWN } from "./colours.js";
import { nameValue } from "./picture.js";
import { MIN_LABELLED_HEIGHT } from "./rows.js";
import { findMiddle, findX, listRowsInSight, placeArrow, scene } from "./scene.js";
import { view } from "./state.js";
import { domains, formatTime, keyOf, toCycles, toUnits, trace } from "./trace.js";
import { listSpans, listTrackRowsInSight } from "./tracks.js";

/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {import("./picture.js").Picture} Picture */
/** @typedef {import("./picture.js").Strip} Strip */
/** @typedef {{ lane: import("./trace.js").Lane, y: number, height: number }} Band */

const TICK_SPACING = 130;
const MARK_HEIGHT = 3;
const ARROW_HEAD = 7;
const SWITCH = "tracepoint.sched.sched_switch";
const hatches = /** @type {Map<string, CanvasPattern | null>} */ (new Map());

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function takePen(canvas, height) {
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  canvas.width = Math.round(scene.width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.imageSmoothingEnabled = false;
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

/**
 * @param {Pen} pen
 * @param {"unknown" | "lost"} name
 */
function hatch(pen, name) {
  if (!hatches.has(colour(name))) {
    const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
    const own = /** @type {Pen} */ (tile.getContext("2d"));
    own.fillStyle = colour(name);
    for (let i = 0; i < 6; i++) {
      own.fillRect(name === "lost" ? i : 5 - i, i, name === "lost" ? 2 : 1, 1);
    }
    hatches.set(colour(name), pen.createPattern(tile, "repeat"));
  }
  return hatches.get(colour(name)) ?? colour(name);
}

/**
 * Cut to the canvas, since a stroke may be a billion times as wide.
 * @param {number} from
 * @param {number} to
 */
function findExtent(from, to) {
  const x = Math.min(Math.max(findX(from), -2), scene.width + 2);
  return { x, width: Math.max(Math.min(findX(to), scene.width + 2) - x, 1) };
}

function listTicks() {
  const least = Math.max(toUnits(view.to - view.from) * TICK_SPACING / scene.width, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
  const times = [];
  for (let i = Math.floor(toUnits(view.from) / step); toCycles(i * step) <= view.to; i++) {
    times.push(toCycles(i * step));
  }
  return { step, times };
}

/**
 * @param {Pen} pen
 * @param {Band} band
 * @param {import("./picture.js").Stroke[]} strokes
 * @param {Picture} picture
 */
function paintStrokes(pen, { lane, y, height }, strokes, { answer }) {
  for (const [from, to, value, detail] of strokes) {
    const { x, width } = findExtent(from, to);
    if (value === NOTHING || value === UNKNOWN || to < view.from || from > view.to) {
      continue;
    }
    const ink = colourOfValue(lane, value, answer.threads, view.focus);
    const label = nameValue(lane, value, answer.threads) + (lane.kind === "cpu" ? ` v${detail}` : "");
    pen.fillStyle = ink;
    pen.fillRect(x, y, width, height);
    if (height >= MIN_LABELLED_HEIGHT - 2 && width > 30 && pen.measureText(label).width + 10 < width) {
      pen.fillStyle = contrast(ink);
      pen.fillText(label, Math.max(x, 0) + 5, y + height / 2 + 0.5);
    }
  }
}

/**
 * @param {Pen} pen
 * @param {Band} band
 * @param {Strip} strip
 * @param {Picture} picture
 */
function paintPixels(pen, { lane, y, height }, strip, picture) {
  const first = Math.max(picture.findColumn(view.from), 0);
  const beyond = Math.min(picture.findColumn(view.to) + 1, strip.columns);
  const x = findX(picture.findTime(first));
  if (beyond > first) {
    const image = strip.image(lane, height, picture.answer.threads, view.focus);
    pen.drawImage(image, first, 0, beyond - first, image.height,
      x, y, findX(picture.findTime(beyond)) - x, height);
  }
}

/**
 * @param {Pen} pen
 * @param {Band} band
 * @param {Strip} strip
 * @param {Picture} picture
 */
function paintDoubts(pen, { y, height }, strip, picture) {
  /** @param {import("./picture.js").Run} run */
  const measure = ({ first, count }) =>
    findExtent(picture.findTime(first), picture.findTime(first + count));
  pen.fillStyle = hatch(pen, "unknown");
  for (const run of strip.unknown) {
    const { x, width } = measure(run);
    pen.fillRect(x, y, width, height * run.share);
  }
  for (const run of strip.lost) {
    const { x, width } = measure(run);
    pen.fillStyle = hatch(pen, "lost");
    pen.fillRect(x, y, width, height);
    pen.fillStyle = colour("lost");
    pen.fillRect(x, y, Math.max(width, 2), Math.min(height, 2));
  }
}

/**
 * @param {Pen} pen
 * @param {Band} band
 * @param {Strip} strip
 * @param {Picture} picture
 */
function paintMarks(pen, { y, height }, strip, picture) {
  const width = Math.max(findX(picture.findTime(1)) - findX(picture.findTime(0)), view.filter ? 2 : 1);
  pen.fillStyle = colour(view.filter ? "accent" : "text");
  for (let column = 0; column < strip.columns; column++) {
    const count = strip.countEvents(column);
    if (count) {
      pen.globalAlpha = view.filter ? 1 : Math.min(0.45 + Math.log10(count) / 12, 0.8);
      pen.fillRect(findX(picture.findTime(column)), y, width, height);
    }
  }
  pen.globalAlpha = 1;
}

/**
 * @param {Pen} pen
 * @param {import("./rows.js").Row} row
 */
function paintRow(pen, { index, lane, top, height }) {
  const { picture } = scene;
  const strip = picture?.strips.get(index);
  const whole = { lane, y: top - scene.scroll, height: height - (height > 4 ? 1 : 0) };
  const hasMarks = lane.kind !== "vcpu" && height >= MIN_LABELLED_HEIGHT;
  const inset = hasMarks ? MARK_HEIGHT + 1 : 0;
  const band = { lane, y: whole.y + inset, height: whole.height - inset };

  pen.fillStyle = colour(index === view.lane ? "chosen" : "lane");
  pen.fillRect(0, band.y, scene.width, band.height);
  if (!picture || !strip) {
    return;
  }
  if (strip.strokes) {
    paintStrokes(pen, band, strip.strokes, picture);
  } else {
    paintPixels(pen, band, strip, picture);
  }
  paintDoubts(pen, band, strip, picture);
  if (picture.filter === view.filter && (hasMarks || (view.filter && lane.kind === "cpu"))) {
    const isAlone = lane.kind === "guest" && !trace.events[SWITCH];
    const markHeight = view.filter ? 2 * MARK_HEIGHT : MARK_HEIGHT;
    paintMarks(pen, isAlone || !hasMarks ? band : { ...whole, height: markHeight }, strip, picture);
  }
}

/**
 * @param {Pen} pen
 * @param {import("./rows.js").TrackRow} row
 */
function paintTrack(pen, row) {
  const track = trace.tracks[row.index];
  const { known, unknown } = listSpans(row);
  const y = row.top - scene.scroll;
  const height = row.height - 1;

  pen.fillStyle = colour("lane");
  pen.fillRect(0, y, scene.width, height);
  pen.fillStyle = colour(`d${domains.get(keyOf(track))?.colour ?? 0}`);
  for (const [from, to, value] of known) {
    const { x, width } = findExtent(from, to);
    const bar = value ? Math.max(height * value / track.peak, 1) : 0;
    pen.fillRect(x, y + height - bar, width, bar);
  }
  pen.fillStyle = hatch(pen, "unknown");
  for (const [from, to] of unknown) {
    const { x, width } = findExtent(from, to);
    pen.fillRect(x, y, width, height);
  }
}

/**
 * @param {Pen} pen
 * @param {import("./picture.js").Arrow} arrow
 */
function paintArrow(pen, arrow) {
  const { x0, y0, x1, y1 } = placeArrow(arrow);
  const angle = Math.atan2(y1 - y0, x1 - x0);
  pen.setLineDash(arrow[4] ? [] : [3, 2]);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
  pen.beginPath();
  pen.moveTo(x1, y1);
  for (const side of [-0.4, 0.4]) {
    pen.lineTo(x1 - ARROW_HEAD * Math.cos(angle + side), y1 - ARROW_HEAD * Math.sin(angle + side));
  }
  pen.fill();
}

/**
 * @param {Pen} pen
 * @param {number} height
 */
function paintSelection(pen, height) {
  pen.fillStyle = colour("accent");
  if (view.range) {
    const { x, width } = findExtent(view.range.from, view.range.to);
    pen.fillRect(x, 0, 1, height);
    pen.fillRect(x + width - 1, 0, 1, height);
    pen.globalAlpha = 0.12;
    pen.fillRect(x, 0, width, height);
    pen.globalAlpha = 1;
  }
  if (view.event) {
    pen.fillRect(findX(view.event.time) - 0.5, 0, 1.5, height);
  }
}

/** @param {HTMLCanvasElement} canvas */
export function paintLanes(canvas) {
  const pen = takePen(canvas, scene.height);
  for (const row of listRowsInSight()) {
    paintRow(pen, row);
  }
  for (const row of listTrackRowsInSight()) {
    paintTrack(pen, row);
  }
  pen.fillStyle = pen.strokeStyle = colour("text");
  for (const list of [scene.picture?.answer.signals, scene.picture?.answer.messages]) {
    // Arrows fade as they grow many, or they would hide the lanes.
    pen.globalAlpha = Math.min(3.5 / Math.sqrt(list?.arrows.length ?? 1), 0.85);
    list?.arrows.forEach((arrow) => paintArrow(pen, arrow));
  }
  pen.globalAlpha = 1;
  paintSelection(pen, scene.height);
  if (view.event && view.event.lane !== null) {
    pen.beginPath();
    pen.arc(findX(view.event.time), findMiddle(view.event.lane), 4, 0, 2 * Math.PI);
    pen.fill();
  }
}

/**
 * Losses are easily missed in a narrow lane, so they get marks of their own.
 * @param {Pen} pen
 * @param {number} height
 */
function paintLosses(pen, height) {
  const { picture } = scene;
  pen.fillStyle = hatch(pen, "lost");
  picture?.strips.forEach((strip) => strip.lost.forEach(({ first, count }) => {
    const { x, width } = findExtent(picture.findTime(first), picture.findTime(first + count));
    pen.fillRect(x, height - 6, Math.max(width, 4), 6);
  }));
}

/** @param {HTMLCanvasElement} canvas */
export function paintRuler(canvas) {
  const height = canvas.clientHeight;
  const pen = takePen(canvas, height);
  const { step, times } = listTicks();

  // Along its top: where the view lies in the whole trace.
  pen.fillStyle = colour("lane");
  pen.fillRect(0, 2, scene.width, 3);
  pen.fillStyle = colour("unknown");
  pen.fillRect(Math.min(view.from / trace.end * scene.width, scene.width - 4), 2,
    Math.max((view.to - view.from) / trace.end * scene.width, 4), 3);
  for (const time of times) {
    pen.fillStyle = colour("line");
    pen.fillRect(Math.round(findX(time)), 11, 1, height);
    pen.fillStyle = colour("faint");
    pen.fillText(formatTime(time, step), findX(time) + 5, 18);
  }
  pen.fillStyle = colour("runnable");
  for (const { from, to } of scene.intervals) {
    const { x, width } = findExtent(from, to);
    pen.fillRect(x, height - 4, Math.max(width, 3), 4);
  }
  paintLosses(pen, height);
  paintSelection(pen, height);
}
