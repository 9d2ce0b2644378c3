// The selected event in full.
import { present } from "./api.js";
import { byId, make, paragraph } from "./dom.js";
import { formatEventTime, formatField, formatRunner, formatValue } from "./fields.js";
import { offerMessageActions } from "./messages.js";
import { findSelected } from "./selection.js";
import { trace } from "./trace.js";

/** @typedef {{ function: string, file: string, line: number }} Frame */

/** @param {[string, string][]} pairs */
function listPairs(pairs) {
  return make("table", { className: "pairs" },
    ...pairs.map(([key, value]) => make("tr", {}, make("td", {}, key), make("td", {}, value))));
}

/** @param {number[]} bytes */
function formatPayload(bytes) {
  return bytes.map((byte) => byte >= 32 && byte < 127 && byte !== 92
    ? String.fromCharCode(byte)
    : `\\x${byte.toString(16).padStart(2, "0")}`).join("");
}

/** @param {Frame} frame */
function formatFrame(frame) {
  return formatValue(`${frame.function} at ${frame.file}${frame.line ? `:${frame.line}` : ""}`);
}

/** @param {import("./selection.js").TraceEvent} event */
function describe(event) {
  const isSocket = /^socket\.(send|receive)$/.test(event.event ?? "");
  const stack = /** @type {Frame[]} */ (isSocket && event.fields.stack || []);
  const payload = /** @type {number[]} */ (isSocket && event.fields.payload || []);
  const keys = Object.keys(event.fields).filter((key) => !isSocket || !["stack", "payload"].includes(key));
  const where = [formatRunner(event), event.cpu === null ? "" : `on CPU ${event.cpu}`].join(" ");
  return [
    make("h3", {}, `${event.event ?? event.id} at ${formatEventTime(event)}`),
    paragraph(`${where}. ${trace.events[event.event ?? ""]?.doc ?? ""}`.replace(/^ *\. /, "")),
    isSocket && offerMessageActions(event),
    listPairs(keys.map((key) => [key, formatField(event, key)])),
    stack.length > 0 && make("h3", {}, "Stack"),
    listPairs(stack.map((frame, i) => [`#${i}`, formatFrame(frame)])),
    payload.length > 0 && make("h3", {}, "Payload"),
    make("code", { className: "wraps" }, formatPayload(payload)),
  ];
}

export function showDetails() {
  return present(byId("details"), "Reading the event", async () => {
    const row = await findSelected();
    return row ? describe(row.event) : [paragraph("Select an event, in the table or on the timeline.")];
  });
}
