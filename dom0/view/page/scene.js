// What the timeline has in sight, and where that is on its canvas.
import { view } from "./state.js";

export const scene = {
  width: 1,
  height: 1,
  scroll: 0,
  rows: /** @type {import("./rows.js").Row[]} */ ([]),
  trackRows: /** @type {import("./rows.js").TrackRow[]} */ ([]),
  picture: /** @type {import("./picture.js").Picture | null} */ (null),
  /** Those of the report that is shown. */
  intervals: /** @type {import("./state.js").Range[]} */ ([]),
};

/** @param {number} time */
export function findX(time) {
  return (time - view.from) / (view.to - view.from) * scene.width;
}

/** @param {number} x */
export function findTime(x) {
  return view.from + x / scene.width * (view.to - view.from);
}

/** @param {number} margin */
export function listRowsInSight(margin = 0) {
  return scene.rows.filter(({ top, height }) =>
    top + height > scene.scroll - margin && top < scene.scroll + scene.height + margin);
}

/** @param {number} y */
export function findRow(y) {
  return scene.rows.find(({ top, height }) => y + scene.scroll >= top && y + scene.scroll < top + height);
}

/** @param {number} lane */
export function findMiddle(lane) {
  const row = scene.rows[lane];
  return row ? row.top + row.height / 2 - scene.scroll : NaN;
}

/** One whose target is not seen to run leads out of the picture. @param {import("./picture.js").Arrow} arrow */
export function placeArrow([from, fromLane, to, toLane]) {
  const end = to ?? scene.picture?.to ?? from;
  return { x0: findX(from), y0: findMiddle(fromLane), x1: findX(end), y1: findMiddle(toLane) };
}
