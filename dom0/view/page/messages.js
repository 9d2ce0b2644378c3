// From one end of a message to the other, and where its time went.
import { LatestRequest, present, Refusal } from "./api.js";
import { bar, button, make, noteList, paragraph, table } from "./dom.js";
import { formatValue } from "./fields.js";
import { listEvents, selecting } from "./selection.js";
import { around, jump, view } from "./state.js";
import { IDLE_DOMAIN, formatCount, formatNs, formatSeconds, toCycles } from "./trace.js";

/**
 * As the commands' JSON has it.
 * @typedef {object} End
 * @property {string} event
 * @property {string} node
 * @property {number} time_ns
 * @property {number} tid
 * @property {number} pid
 * @property {string} comm
 * @property {number} bytes
 * @property {{ bytes: number, latency_ns: number, inferred: boolean }} [link]
 */

/**
 * @typedef {object} Part
 * @property {string} label
 * @property {string | null} node
 * @property {number} duration_ns
 * @property {number} first_ns
 * @property {number} last_ns
 * @property {boolean} estimated
 * @property {{ name?: string | null, comm?: string, domain?: number }[]} holders
 */

/** @type {Record<string, string>} */
const REASONS = {
  "not-recorded": "the other end was not recorded",
  "lost": "the other end's node lost events at that time",
  "sent-earlier": "they were sent before the other end was recorded",
  "not-read": "they were not read while the other end was recorded",
  "unplaced": "their place in the stream is not known",
  "repeated": "another event has the same bytes",
  "limit": "too many ends were waiting at once",
};

const request = new LatestRequest();

/**
 * Select it, with both ends in view.
 * @param {End} end
 * @param {number} otherTime
 */
async function goTo(end, otherTime) {
  const rows = await listEvents({ from: toCycles(end.time_ns - 1), to: toCycles(end.time_ns + 2) }, null);
  const row = rows.find(({ event }) => event.node === end.node && event.time_ns === end.time_ns &&
    event.fields.tid === end.tid && event.event?.startsWith("socket."));
  if (!row) {
    throw new Refusal([`There is no event ${end.event}.`]);
  }
  const [from, to] = [row.event.time_cycles, otherTime].sort((one, other) => one - other);
  const isLegible = from >= view.from && to <= view.to && 20 * (to - from) > view.to - view.from;
  jump({ ...selecting(row), ...isLegible ? {} : around({ from, to }) });
}

/**
 * @param {End[]} ends
 * @param {(end: End) => unknown} choose
 */
function listEnds(ends, choose) {
  return table([">Time", "Process", ">Bytes", ">Latency"], ends.map((end) => ({
    cells: [formatSeconds(end.time_ns), formatValue(`${end.node}:${end.comm}[${end.pid}]`),
      formatCount(end.link?.bytes ?? end.bytes),
      end.link && formatNs(end.link.latency_ns) + (end.link.inferred ? ", inferred" : "")],
    follow: () => choose(end),
  })));
}

/**
 * @param {"sender" | "receiver"} route
 * @param {string} name
 * @param {number} time
 */
async function findOthers(route, name, time) {
  const { answer } = await request.ask(route, { event: name });
  const step = answer.steps?.[0] ?? { ...answer, others: answer.choices };
  const others = /** @type {End[]} */ (step.others);
  const unlinked = step.unlinked_bytes > 0 &&
    paragraph(`${formatCount(step.unlinked_bytes)} bytes have no link: ${REASONS[step.reason]}.`, "");
  if (others.length === 1 && !unlinked && !others[0].link?.inferred) {
    await goTo(others[0], time);
    return [];
  }
  return [
    others.length > 0 && paragraph(others.length > 1 ? `${others.length} places fit. Choose one:` : "This fits:", ""),
    others.length > 0 && listEnds(others, (end) => goTo(end, time)),
    step.has_more && paragraph("There are more; `xentrail flows --messages` lists all."),
    unlinked,
  ];
}

/** @param {Part} part */
function formatPart({ label, holders: [holder] }) {
  const name = holder?.domain === IDLE_DOMAIN ? null : holder?.name ?? holder?.comm ?? holder?.domain;
  return formatValue(label + (name || name === 0 ? ` (${name})` : ""));
}

/**
 * @param {HTMLElement} outcome
 * @param {import("./api.js").Parameters} question
 * @returns {Promise<import("./dom.js").Child[]>}
 */
async function explain(outcome, question) {
  const { answer } = await request.ask("explain", question);
  if (answer.choices) {
    return [paragraph("Several messages fit. Choose one:", ""), listEnds(answer.choices, (end) =>
      present(outcome, "Explaining", () => explain(outcome, { ...question, other: end.event })))];
  }
  const parts = /** @type {Part[]} */ (answer.parts).map((part) => ({
    cells: [(part.estimated ? "~" : "") + formatNs(part.duration_ns),
      make("div", { className: "share" }, bar(part.duration_ns / answer.latency_ns)), part.node,
      make("span", { className: "wraps" }, formatPart(part))],
    follow: () => {
      const range = { from: Math.round(toCycles(part.first_ns)), to: Math.round(toCycles(part.last_ns)) };
      jump({ range, ...around({ from: toCycles(answer.send.began_ns), to: toCycles(answer.receive.time_ns) }) });
    },
  }));
  const bound = answer.clock_bound_ns === null
    ? "nothing bounds the difference of the clocks"
    : `the clocks agree to within ${formatNs(answer.clock_bound_ns)}`;
  return [
    paragraph(answer.verdict, "verdict"),
    table([">Time", "", "Where", "Part"], parts),
    paragraph(`${formatNs(answer.latency_ns)} in all; ${bound}. ~ marks an estimate.`),
    noteList(answer.cautions.map((/** @type {{ text: string }} */ caution) => caution.text)),
  ];
}

/** @param {import("./selection.js").TraceEvent} event a send or a receive */
export function offerMessageActions(event) {
  const outcome = make("div", { id: "outcome" });
  const name = `${event.node}@${formatSeconds(event.time_ns ?? 0)}`;
  const route = event.event === "socket.send" ? "receiver" : "sender";
  return make("div", {},
    make("p", { className: "buttons" },
      button(`Jump to ${route}`, () =>
        present(outcome, "Matching", () => findOthers(route, name, event.time_cycles))),
      button("Explain", () => present(outcome, "Explaining", () => explain(outcome, { event: name })))),
    outcome);
}
