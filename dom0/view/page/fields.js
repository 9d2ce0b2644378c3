// Events in words.
import { IDLE_DOMAIN, spellCount, spellNs, spellSeconds, trace } from "./trace.js";

/** @typedef {import("./selection.js").TraceEvent} TraceEvent */

const LONGEST_IN_ROW = 300;

/** @param {TraceEvent} event */
export function spellEventTime(event) {
  return event.time_ns === null ? spellCount(event.time_cycles) : spellSeconds(event.time_ns);
}

/** @param {TraceEvent} event */
export function spellRunner({ domain, domain_name: name, vcpu }) {
  if (domain === null || domain === IDLE_DOMAIN) {
    return domain === null ? "" : "idle";
  }
  return `${name ?? `d${domain}`} v${vcpu ?? "?"}`;
}

/**
 * @param {unknown} value
 * @returns {string}
 */
export function spellValue(value) {
  if (Array.isArray(value)) {
    return `[${value.map(spellValue).join(", ")}]`;
  }
  if (value && typeof value === "object") {
    return `{${Object.entries(value).map(([key, own]) => `${key}=${spellValue(own)}`).join(" ")}}`;
  }
  // No character of a guest's may hide, or turn the text around it.
  return String(value).replace(/[\p{Cc}\p{Cf}]/gu, (sign) => `\\u{${sign.codePointAt(0)?.toString(16)}}`);
}

/**
 * @param {TraceEvent} event
 * @param {string} key
 */
export function spellField(event, key) {
  const value = event.fields[key];
  const unit = trace.events[event.event ?? ""]?.fields[key];
  if (!unit || typeof value !== "number") {
    return spellValue(value);
  }
  return `${spellCount(value)} ${unit}${unit === "ns" && value >= 1000 ? ` (${spellNs(value)})` : ""}`;
}

/** @param {TraceEvent} event */
export function spellFields({ fields }) {
  return Object.entries(fields).map(([key, value]) => `${key}=${spellValue(value)}`).join(" ")
    .slice(0, LONGEST_IN_ROW);
}
