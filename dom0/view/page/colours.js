// The colours of theme.css, for the canvas.
import { domains, keyOf } from "./trace.js";

export const STATES = ["running", "runnable", "blocked", "offline"];
export const NOTHING = 0xfffc;
export const OTHER = 0xfffd;
export const UNKNOWN = 0xfffe;

const THREAD_COLOURS = 8;
const known = /** @type {Map<string, string>} */ (new Map());
const channels = /** @type {Map<string, number[]>} */ (new Map());

export function forgetColours() {
  known.clear();
}

/** @param {string} name of a property of theme.css */
export function colour(name) {
  if (!known.has(name)) {
    known.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
  }
  return known.get(name) ?? "";
}

/** Red, green and blue. @param {string} hex */
export function split(hex) {
  if (!channels.has(hex)) {
    channels.set(hex, [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  }
  return channels.get(hex) ?? [];
}

/** Black or white, whichever can be read on it. @param {string} hex */
export function contrast(hex) {
  const [red, green, blue] = split(hex);
  return 0.299 * red + 0.587 * green + 0.114 * blue > 135 ? "#10141a" : "#ffffff";
}

/** @param {{ host: number, domain?: number }} who */
export function nameColourOfDomain(who) {
  const lane = domains.get(keyOf(who));
  return lane ? `d${lane.colour}` : "other";
}

/**
 * @param {import("./trace.js").Lane} lane
 * @param {number} value
 * @param {Record<string, [number, string]>} threads
 * @param {string} focus the key of the one domain that keeps its colour, or ""
 */
export function colourOfValue(lane, value, threads, focus) {
  const owner = lane.kind === "cpu" ? { host: lane.host, domain: value } : lane;
  if (value === OTHER || (focus && keyOf(owner) !== focus)) {
    return colour("other");
  }
  if (lane.kind === "guest") {
    return colour(`d${1 + (threads[value]?.[0] ?? 0) % THREAD_COLOURS}`);
  }
  return colour(lane.kind === "cpu" ? nameColourOfDomain(owner) : STATES[value]);
}
