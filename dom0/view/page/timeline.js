// The timeline: keeping its picture fresh, its legend, and its caption.
import { ask, isCancelled, LatestRequest } from "./api.js";
import { forgetColours, STATES } from "./colours.js";
import { button, byId, fill, make } from "./dom.js";
import { listenToPointer } from "./gestures.js";
import { paintLanes, paintRuler } from "./paint.js";
import { Picture } from "./picture.js";
import { layOut } from "./rows.js";
import { listRowsInSight, scene } from "./scene.js";
import { change, onChange, view } from "./state.js";
import { domains, nameDomainAmongHosts, formatDuration, formatMany } from "./trace.js";
import { fetchSamples } from "./tracks.js";

const MAX_LANES = 512;
const MAX_IN_LEGEND = 64;
const SPARE_HEIGHT = 60;
const MAX_FILTERED_BYTES = 2 ** 31;

const refining = new LatestRequest();
let isPainting = false;
let isAsking = false;
let isStale = false;
let areCpusWide = false;

export function repaint() {
  if (isPainting) {
    return;
  }
  isPainting = true;
  requestAnimationFrame(() => {
    isPainting = false;
    byId("span").textContent = `${formatDuration(view.to - view.from)} in view`;
    paintRuler(/** @type {HTMLCanvasElement} */ (byId("axis")));
    paintLanes(/** @type {HTMLCanvasElement} */ (byId("lanes")));
  });
}

/**
 * @param {string} text
 * @param {string} className
 */
function setCaption(text, className = "faint") {
  Object.assign(byId("caption"), { textContent: text, className });
}

/** @param {Picture} picture */
function show(picture) {
  const { messages, signals } = picture.answer;
  const hidden = [{ list: messages, name: "message" }, { list: signals, name: "channel event" }]
    .filter(({ list }) => list.count > list.arrows.length)
    .map(({ list, name }) => formatMany(list.count, name));
  scene.picture = picture;
  if (picture.filter !== view.filter) {
    setCaption("Zoom in to see where the filter matches");
  } else {
    setCaption(hidden.length ? `Zoom in for the arrows of ${hidden.join(" and ")}` : "");
  }
  repaint();
}

/** @param {unknown} error */
function fail(error) {
  if (!isCancelled(error)) {
    setCaption(error instanceof Error ? error.message : String(error), "alarm");
    byId("timeline").ariaBusy = "false";
  }
}

/** The first answer is always quick. If it is too coarse, or lacks the filter, a slow one follows. */
async function fetchPicture() {
  const { from, to, filter } = view;
  const lanes = listRowsInSight(SPARE_HEIGHT).slice(0, MAX_LANES).map((row) => row.index).join();
  const question = { from, to, filter, lanes, count: Math.ceil(1.5 * scene.width) };

  isAsking = true;
  isStale = false;
  const picture = await Promise.all([ask("picture", question), fetchSamples(SPARE_HEIGHT)])
    .then(([{ answer }]) => new Picture(answer, filter))
    .finally(() => {
      isAsking = false;
    });
  show(picture);
  if (isStale) {
    return fetchPicture();
  }
  if (picture.answer.is_coarse || (picture.filter !== filter && picture.answer.bytes < MAX_FILTERED_BYTES)) {
    setCaption("Reading the details", "faint busy");
    show(new Picture((await refining.ask("picture", { ...question, exact: true })).answer, filter));
  }
  byId("timeline").ariaBusy = "false";
}

function refresh() {
  byId("timeline").ariaBusy = "true";
  refining.cancel();
  repaint();
  isStale = true;
  if (!isAsking) {
    fetchPicture().catch(fail);
  }
}

function measure() {
  const scroller = byId("scroller");
  const canvas = byId("lanes");
  const sizes = {
    width: Math.max(canvas.clientWidth, 1),
    height: Math.max(Math.min(scroller.clientHeight, byId("labels").offsetHeight), 1),
    scroll: scroller.scrollTop,
  };
  if (sizes.width !== scene.width || sizes.height !== scene.height || sizes.scroll !== scene.scroll) {
    Object.assign(scene, sizes);
    canvas.style.height = `${scene.height}px`;
    refresh();
  }
}

function arrange() {
  const { rows, trackRows, labels, height } = layOut(areCpusWide, () => {
    areCpusWide = !areCpusWide;
    arrange();
  });
  Object.assign(scene, { rows, trackRows, height: 0 });
  fill(byId("labels"), ...labels);
  byId("labels").style.height = `${height}px`;
  measure();
}

function revealLane() {
  const row = scene.rows[view.lane ?? view.event?.lane ?? -1];
  if (row && (row.top < scene.scroll || row.top + row.height > scene.scroll + scene.height)) {
    byId("scroller").scrollTop = row.top - scene.height / 2;
  }
}

function fillLegend() {
  const owners = [...domains].slice(0, MAX_IN_LEGEND).map(([key, lane]) => {
    const own = button(nameDomainAmongHosts(lane), () => change({ focus: view.focus === key ? "" : key }),
      { ariaPressed: String(view.focus === key), title: `Pick out domain ${lane.domain}` });
    own.prepend(make("i", { className: `d${lane.colour}` }));
    return own;
  });
  fill(byId("legend"),
    ...[...STATES, "unknown", "lost"].map((name) => make("span", {}, make("i", { className: name }), name)),
    make("span", {}, "→ message"), make("span", {}, "⇢ event channel"), ...owners);
}

export function changeColours() {
  forgetColours();
  repaint();
}

export function startTimeline() {
  byId("timeline").hidden = false;
  fillLegend();
  arrange();
  revealLane();
  listenToPointer();
  new ResizeObserver(measure).observe(byId("scroller"));
  byId("scroller").onscroll = measure;
  onChange(["from", "to", "filter"], refresh);
  onChange(["range", "event", "lane", "focus"], repaint);
  onChange(["event", "lane"], revealLane);
  onChange(["focus"], fillLegend);
}
