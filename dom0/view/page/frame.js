// What is around the timeline: the header, the tabs, the splitter and the keys.
import { button, byId, fill, make, noteList } from "./dom.js";
import { selectNext } from "./events.js";
import { TIMELINE_KEYS, zoomToSelection } from "./gestures.js";
import { change, onChange, view } from "./state.js";
import { changeColours } from "./timeline.js";
import { formatCount, formatDuration, formatMany, formatTime, trace } from "./trace.js";

const SPLITTER_STEP = 30;

/** @param {string} id */
function openDialog(id) {
  const dialog = /** @type {HTMLDialogElement} */ (byId(id));
  dialog.onclick = (event) => void (event.target === dialog && dialog.close());
  dialog.showModal();
}

export function startHeader() {
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  prefersDark.onchange = changeColours;
  byId("switch-theme").onclick = () => {
    root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.theme);
    changeColours();
  };
  byId("show-help").onclick = () => openDialog("help");
}

/**
 * @param {string[]} paths
 * @param {string[]} notes
 */
export function describeTrace(paths, notes) {
  const name = paths.map((path) => path.split("/").at(-1)).join(", ");
  const hasLosses = trace.lost_records > 0 || !trace.lost_records_exact;
  const losses = `${trace.lost_records_exact ? "" : "at least "}${formatCount(trace.lost_records)} lost`;
  const ending = trace.ending && trace.ending !== "complete" ? `, ${trace.ending}` : "";
  document.title = `${name} - xentrail`;
  Object.assign(byId("trace-name"), { textContent: name, title: paths.join("\n") });
  fill(byId("facts"), `${formatDuration(trace.end)}, ${formatMany(trace.records, "record")}, `,
    make("span", { className: hasLosses ? "alarm" : "" }, losses, ending));
  fill(byId("notes"), make("h3", {}, "About this trace"), noteList(notes));
  Object.assign(byId("show-notes"), {
    hidden: !notes.length, textContent: formatMany(notes.length, "note"), onclick: () => openDialog("notes"),
  });
}

function showRange() {
  const { range } = view;
  byId("range").hidden = !range;
  if (range) {
    fill(byId("range"), make("span", { className: "buttons" },
      `${formatDuration(range.to - range.from)} selected, from ${formatTime(range.from, 1000)}`,
      button("Zoom", zoomToSelection), button("Report", () => change({ tab: "reports" })),
      button("Clear", () => change({ range: null, lane: null }))));
  }
}

/** @param {string[]} names of the tabs that can be used */
export function startTabs(names) {
  const tabs = [...byId("panel").querySelectorAll("button")].filter((tab) => tab.dataset.tab);
  const show = () => {
    if (!names.includes(view.tab)) {
      change({ tab: names[0] });
    }
    for (const tab of tabs) {
      const name = tab.dataset.tab ?? "";
      Object.assign(tab, {
        hidden: !names.includes(name), ariaSelected: String(name === view.tab), onclick: () => change({ tab: name }),
      });
      byId(name).hidden = name !== view.tab;
    }
  };
  byId("panel").hidden = false;
  onChange(["tab"], show);
  onChange(["range"], showRange);
  show();
  showRange();
}

/** @param {number} height */
function resizeTimeline(height) {
  Object.assign(byId("timeline").style, { height: `${height}px`, maxHeight: "none" });
}

function startSplitter() {
  const splitter = byId("splitter");
  splitter.onpointerdown = (event) => splitter.setPointerCapture(event.pointerId);
  splitter.onpointermove = (event) => void (splitter.hasPointerCapture(event.pointerId) &&
    resizeTimeline(event.clientY - byId("timeline").offsetTop));
  splitter.onkeydown = (event) => {
    const step = { ArrowUp: -SPLITTER_STEP, ArrowDown: SPLITTER_STEP }[event.key];
    if (step) {
      event.stopPropagation();
      resizeTimeline(byId("timeline").offsetHeight + step);
    }
  };
}

/** @type {typeof TIMELINE_KEYS} */
const KEYS = [
  ...TIMELINE_KEYS,
  [["j"], () => void selectNext(1)],
  [["k"], () => void selectNext(-1)],
  [["/"], () => byId("filter").focus()],
  [["?"], () => openDialog("help")],
];

export function startKeys() {
  startSplitter();
  document.onkeydown = (event) => {
    const isTyping = event.target instanceof Element && event.target.closest("input, select, textarea, dialog");
    const act = KEYS.find(([keys]) => keys.includes(event.key.toLowerCase()))?.[1];
    if (act && !isTyping && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      act();
    }
  };
}
