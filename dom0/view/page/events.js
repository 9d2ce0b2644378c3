// The table of events, which follows the timeline.
import { LatestRequest, present } from "./api.js";
import { showDetails } from "./details.js";
import { button, byId, make, noteList, paragraph, table } from "./dom.js";
import { formatEventTime, formatFields, formatRunner } from "./fields.js";
import { isSelected, readRows, selecting } from "./selection.js";
import { change, onChange, view } from "./state.js";
import { trace } from "./trace.js";

/** @typedef {{ from: number, skip: number }} Start */

const PAGE_EVENTS = 100;
const SETTLE_MS = 120;

const request = new LatestRequest();
/** Of each page up to the one that is shown. */
let starts = /** @type {Start[]} */ ([]);
let rows = /** @type {import("./selection.js").EventRow[]} */ ([]);
let hasMore = false;
let timer = 0;

function markSelected() {
  const place = rows.findIndex(isSelected);
  for (const [i, row] of byId("event-table").querySelectorAll("tbody tr").entries()) {
    row.ariaSelected = String(i === place);
    if (i === place) {
      row.scrollIntoView({ block: "nearest" });
    }
  }
  return place >= 0;
}

function makeTable() {
  const hasHosts = trace.hosts.length > 1;
  const headings = [trace.cpu_khz ? ">Time" : ">Cycles", ...hasHosts ? ["Host"] : [],
    ">CPU", "Running", "Event", "Fields"];
  return table(headings, rows.map((row) => ({
    cells: [formatEventTime(row.event), ...hasHosts ? [row.event.host] : [], String(row.event.cpu ?? ""),
      formatRunner(row.event), row.event.event ?? row.event.id, formatFields(row.event)],
    follow: () => {
      change(selecting(row));
      markSelected();
      showDetails();
    },
  })));
}

function turnOn() {
  const from = rows[rows.length - 1].event.time_cycles;
  const start = starts[starts.length - 1];
  const skip = rows.filter((row) => row.event.time_cycles === from).length;
  starts.push({ from, skip: skip + (start.from === from ? start.skip : 0) });
  return load();
}

function turnBack() {
  starts.pop();
  return load();
}

async function load() {
  const element = byId("event-table");
  await present(element, "Looking for events", async () => {
    const { answer, notes } = await request.ask("events",
      { ...starts.at(-1), to: view.to, filter: view.filter, count: PAGE_EVENTS });
    [rows, hasMore] = [readRows(answer.rows), answer.has_more];
    const none = view.filter ? "No event in view matches the filter." : "There is no event in view.";
    return [
      rows.length ? makeTable() : paragraph(`${none} Press 0 to see the whole trace.`),
      (hasMore || starts.length > 1) && make("p", { className: "buttons" },
        button("Earlier", turnBack, { disabled: starts.length < 2 }),
        button("Later", turnOn, { disabled: !hasMore })),
      noteList(notes),
    ];
  });
  element.scrollTop = 0;
  markSelected();
}

/** From the start of the view; or from the selected event, if that lies further on. */
async function reload() {
  const { from, to, event } = view;
  const first = starts = [{ from, skip: 0 }];
  await load();
  const last = rows.at(-1)?.event.time_cycles ?? Infinity;
  if (starts === first && event && hasMore && event.time >= last && event.time <= to && !markSelected()) {
    starts.push({ from: event.time, skip: 0 });
    await load();
  }
}

function follow() {
  clearTimeout(timer);
  request.cancel();
  byId("event-table").ariaBusy = "true";
  if (view.tab === "events") {
    timer = setTimeout(reload, SETTLE_MS);
  }
}

/** @param {1 | -1} step */
export async function selectNext(step) {
  let place = rows.findIndex(isSelected) + step;
  if (place >= rows.length && hasMore) {
    await turnOn();
    place = 0;
  } else if (place === -1 && starts.length > 1) {
    await turnBack();
    place = rows.length - 1;
  }
  change(rows[place] ? selecting(rows[place]) : { tab: "events" });
  markSelected();
  showDetails();
}

export function startEvents() {
  onChange(["from", "to", "filter", "tab"], follow);
  onChange(["event"], () => void (markSelected() || !view.event || follow()));
  onChange(["event"], showDetails);
  follow();
  showDetails();
}
