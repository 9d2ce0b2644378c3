// Waits until the server has the trace open, and starts the page's parts.
import { ask, describeFailure, pause, Refusal } from "./api.js";
import { startControl } from "./control.js";
import { byId, fill, make, paragraph } from "./dom.js";
import { startEvents } from "./events.js";
import { startFilter } from "./filter.js";
import { describeTrace, startHeader, startKeys, startTabs } from "./frame.js";
import { startReports } from "./reports.js";
import { readAddress } from "./state.js";
import { startTimeline } from "./timeline.js";
import { adopt } from "./trace.js";

/**
 * @typedef {object} Status
 * @property {"absent" | "opening" | "ready" | "failed"} phase
 * @property {{ work: string, done: number, total: number } | null} progress
 * @property {string[] | null} notes
 * @property {string[]} paths
 * @property {string[]} scripts
 * @property {string | null} folder
 */

const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 250;

/**
 * @param {string} heading
 * @param {...import("./dom.js").Child} children
 */
function announce(heading, ...children) {
  byId("notice").hidden = false;
  fill(byId("notice"), make("h2", {}, heading), ...children);
}

/** @param {NonNullable<Status["progress"]>} progress */
function showProgress({ work, done, total }) {
  /** @param {number} bytes */
  const formatBytes = (bytes) => `${Math.round(bytes / 2 ** 20).toLocaleString("en-US")} MiB`;
  announce("Opening the trace", make("progress", total ? { max: total, value: done } : {}),
    paragraph(`${work}: ${formatBytes(done)}${total ? ` of ${formatBytes(total)}` : ""}`, ""),
    paragraph("A large capture is indexed once, and opens at once from then on."));
}

/** @returns {Promise<Status>} */
async function awaitTrace() {
  for (let ms = FIRST_PAUSE_MS; ; ms = Math.min(1.5 * ms, LONGEST_PAUSE_MS)) {
    const status = /** @type {Status} */ ((await ask("status")).answer);
    if (status.phase !== "opening") {
      return status;
    }
    if (status.progress) {
      showProgress(status.progress);
    }
    await pause(ms);
  }
}

/** @param {Status} status */
async function showTrace({ paths, notes, scripts, folder }) {
  const outline = (await ask("outline")).answer;
  adopt(outline);
  readAddress();
  describeTrace(paths, notes ?? []);
  await startFilter();
  startTabs(["summary", "events", "reports", ...folder ? ["control"] : []]);
  if (outline.lanes.length) {
    byId("notice").hidden = true;
    startTimeline();
  } else {
    announce("This trace has no events", paragraph("Nothing happened, or none of its classes was chosen."));
  }
  startEvents();
  startReports(scripts);
  startKeys();
  window.onpopstate = readAddress;
}

async function start() {
  startHeader();
  const status = await awaitTrace();
  if (status.phase === "ready") {
    await showTrace(status);
  } else if (status.phase === "failed") {
    announce("The trace cannot be opened", ...describeFailure(new Refusal(status.notes ?? [])));
  } else {
    announce("No trace is open", paragraph("Start a session below, stop it, and open its result."));
  }
  if (status.folder && status.phase !== "ready") {
    startTabs(["control"]);
  }
  startControl();
}

start().catch((error) => announce("The viewer cannot start", ...describeFailure(error)));
