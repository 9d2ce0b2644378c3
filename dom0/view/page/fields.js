// Events in words.
import { IDLE_DOMAIN, formatCount, formatNs, formatSeconds, trace } from "./trace.js";

/** @typedef {import("./selection.js").TraceEvent} TraceEvent */

const LONGEST_IN_ROW = 300;

/** @param {TraceEvent} event */
export function formatEventTime(event) {
  return event.time_ns === null ? formatCount(event.time_cycles) : formatSeconds(event.time_ns);
}

/** @param {TraceEvent} event */
export function formatRunner({ domain, domain_name: name, vcpu }) {
  if (domain === null || domain === IDLE_DOMAIN) {
    return domain === null ? "" : "idle";
  }
  return `${name ?? `d${domain}`} v${vcpu ?? "?"}`;
}

/**
 * @param {unknown} value
 * @returns {string}
 */
export function formatValue(value) {
  if (Array.isArray(value)) {
    return `[${value.map(formatValue).join(", ")}]`;
  }
  if (value && typeof value === "object") {
    return `{${Object.entries(value).map(([key, own]) => `${key}=${formatValue(own)}`).join(" ")}}`;
  }
  // Escape control and format characters, with which a guest could hide or reorder text.
  return String(value).replace(/[\p{Cc}\p{Cf}]/gu, (sign) => `\\u{${sign.codePointAt(0)?.toString(16)}}`);
}

/**
 * @param {TraceEvent} event
 * @param {string} key
 */
export function formatField(event, key) {
  const value = event.fields[key];
  const unit = trace.events[event.event ?? ""]?.fields[key];
  if (!unit || typeof value !== "number") {
    return formatValue(value);
  }
  return `${formatCount(value)} ${unit}${unit === "ns" && value >= 1000 ? ` (${formatNs(value)})` : ""}`;
}

/** @param {TraceEvent} event */
export function formatFields({ fields }) {
  return Object.entries(fields).map(([key, value]) => `${key}=${formatValue(value)}`).join(" ")
    .slice(0, LONGEST_IN_ROW);
}
