// Moving about the timeline, by mouse and by keys.
import { byId } from "./dom.js";
import { findUnder, showTooltip } from "./hover.js";
import { findTime, scene } from "./scene.js";
import { selectNearest } from "./selection.js";
import { around, change, fit, jump, MIN_CYCLES, onChange, view } from "./state.js";
import { trace } from "./trace.js";

const CLICK_SLACK = 3;
const WHEEL_LINE = 30;
const SCROLL_STEP = 60;

/** A range and an event can be selected at once. */
let isEventLater = false;
onChange(["event"], () => void (isEventLater = view.event !== null));
onChange(["range"], () => void (isEventLater = false));

/**
 * @param {number} factor above 1 shows more
 * @param {number} time stays where it is
 */
function zoom(factor, time) {
  const limited = Math.max(factor, MIN_CYCLES / (view.to - view.from));
  change(fit(time - (time - view.from) * limited, time + (view.to - time) * limited));
}

/** @param {number} factor */
function zoomByKey(factor) {
  const time = view.event?.time ?? -1;
  zoom(factor, time >= view.from && time <= view.to ? time : (view.from + view.to) / 2);
}

/** @param {number} share of the view */
function pan(share) {
  const cycles = share * (view.to - view.from);
  change(fit(view.from + cycles, view.to + cycles));
}

export function zoomToSelection() {
  const reach = (view.to - view.from) / 20;
  if (view.range && !isEventLater) {
    jump(around(view.range));
  } else if (view.event) {
    jump(fit(view.event.time - reach, view.event.time + reach));
  }
}

/** @param {WheelEvent} event */
function turnWheel(event) {
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE;
  event.preventDefault();
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    pan((event.deltaX || event.deltaY) * unit / scene.width);
  } else {
    zoom(Math.exp(event.deltaY * unit / 300), findTime(event.offsetX));
  }
}

/** @param {PointerEvent} event */
function click(event) {
  const { time, row, near, events, arrow, stroke } = findUnder({ x: event.offsetX, y: event.offsetY });
  if (arrow) {
    const [from, , to, toLane, bytes] = arrow;
    const end = bytes ? to ?? from : from;
    selectNearest(end, { from: end, to: end }, bytes ? toLane : null, "");
  } else if (row && events) {
    selectNearest(time, near, row.index, view.filter);
  } else {
    change({ event: null, lane: null, range: stroke ? { from: stroke[0], to: stroke[1] } : null });
  }
}

/**
 * @param {HTMLElement} canvas
 * @param {PointerEvent} first
 * @param {boolean} selects a range, instead of panning
 */
function drag(canvas, first, selects) {
  const scroller = byId("scroller");
  const start = { ...view, time: findTime(first.offsetX), scroll: scroller.scrollTop };
  let hasMoved = false;

  canvas.setPointerCapture(first.pointerId);
  showTooltip(null);
  canvas.onpointermove = (event) => {
    const [dx, dy] = [event.clientX - first.clientX, event.clientY - first.clientY];
    const cycles = dx / scene.width * (start.to - start.from);
    hasMoved ||= Math.hypot(dx, dy) > CLICK_SLACK;
    if (hasMoved && selects) {
      const [from, to] = [start.time, start.time + cycles].sort((one, other) => one - other)
        .map((time) => Math.round(Math.min(Math.max(time, 0), trace.end)));
      change({ range: to > from ? { from, to } : null, lane: null });
    } else if (hasMoved) {
      change(fit(start.from - cycles, start.to - cycles));
      scroller.scrollTop = start.scroll - dy;
    }
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    canvas.onpointermove = canvas.id === "lanes" ? showTooltip : null;
    canvas.onpointerup = canvas.onpointercancel = null;
    if (!hasMoved && event.type === "pointerup") {
      (selects ? () => change({ range: null }) : click)(event);
    }
  };
}

/** @type {[string[], () => void][]} */
export const TIMELINE_KEYS = [
  [["w", "+", "="], () => zoomByKey(1 / 2)],
  [["s", "-"], () => zoomByKey(2)],
  [["a", "arrowleft"], () => pan(-1 / 5)],
  [["d", "arrowright"], () => pan(1 / 5)],
  [["arrowup"], () => byId("scroller").scrollBy(0, -SCROLL_STEP)],
  [["arrowdown"], () => byId("scroller").scrollBy(0, SCROLL_STEP)],
  [["0", "home"], () => jump(fit(0, trace.end))],
  [["f"], zoomToSelection],
  [["r"], () => change({ range: { from: view.from, to: view.to } })],
  [["escape"], () => change({ range: null, event: null, lane: null, focus: "" })],
];

export function listenToPointer() {
  for (const canvas of [byId("lanes"), byId("axis")]) {
    canvas.addEventListener("wheel", turnWheel, { passive: false });
    canvas.onpointerdown = (event) =>
      void (event.button === 0 && drag(canvas, event, event.shiftKey || canvas.id === "axis"));
    canvas.ondblclick = (event) => zoom(1 / 4, findTime(event.offsetX));
  }
  byId("lanes").onpointermove = showTooltip;
  byId("lanes").onpointerleave = () => showTooltip(null);
}
