// --control: the host's sessions, and what they have made.
import { ask, describeFailure, order, pause, present } from "./api.js";
import { button, byId, fill, make, noteList, paragraph, table } from "./dom.js";
import { makeOrderForm } from "./order_form.js";
import { onChange, view } from "./state.js";

/**
 * @typedef {object} Session
 * @property {number} id
 * @property {string | null} name
 * @property {string} state
 * @property {string} progress
 * @property {string | null} output
 * @property {boolean} flight_recorder
 * @property {string[]} nodes
 */

const REFRESH_MS = 2000;

const lists = make("div", { id: "sessions" });
const outcome = make("div", { role: "status" });
let shown = "";

/**
 * @param {string} label
 * @param {string} route
 * @param {Session} session
 */
function offer(label, route, session) {
  return button(label, async () => {
    await present(outcome, `Waiting for the ${route}`, async () =>
      [noteList((await order(route, { session: session.name ?? session.id })).notes)]);
    await refresh();
  });
}

/** @param {Session[]} sessions */
function listSessions(sessions) {
  return table(["Session", "", "State", "Nodes", "Progress"], sessions.map((session) => ({
    cells: [session.name ?? String(session.id),
      make("span", { className: "buttons" }, offer("Stop", "stop", session),
        session.flight_recorder && offer("Snapshot", "snapshot", session)),
      session.state, session.nodes.join(" "), session.progress],
  })));
}

/** @param {string} result */
function open(result) {
  return present(outcome, "Opening", async () => {
    await order("open", { result });
    location.assign(location.pathname);
    return [];
  });
}

async function refresh() {
  try {
    const sessions = /** @type {Session[]} */ ((await order("sessions")).answer.sessions);
    const { folder, results } = (await ask("status")).answer;
    const complete = /** @type {string[]} */ (results).filter((name) =>
      !sessions.some((session) => session.name === name));
    // Buttons that were made anew would lose the focus.
    if (shown === (shown = JSON.stringify([sessions, complete]))) {
      return;
    }
    fill(lists, make("h3", {}, "Running"),
      sessions.length ? listSessions(sessions) : paragraph("No session is running."),
      make("h3", {}, `Saved in ${folder}`),
      complete.length
        ? table(["Result", ""], complete.map((name) => ({ cells: [name, button("Open", () => open(name))] })))
        : paragraph("Nothing yet."));
  } catch (error) {
    shown = "";
    fill(lists, ...describeFailure(error));
  }
}

async function watch() {
  fill(byId("control"), makeOrderForm(refresh), make("div", {}, lists, outcome));
  for (;;) {
    if (view.tab === "control" && !document.hidden) {
      await refresh();
    }
    await pause(REFRESH_MS);
  }
}

export function startControl() {
  const begin = () => void (view.tab === "control" && !byId("control").hasChildNodes() && watch());
  onChange(["tab"], begin);
  begin();
}
