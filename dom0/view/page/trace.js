// What is known of the open trace, and how its times and names are written. Times are in cycles.

/**
 * @typedef {object} Lane
 * @property {"cpu" | "vcpu" | "guest"} kind
 * @property {number} host
 * @property {number} number
 * @property {number} [domain]
 * @property {number} [colour]
 * @property {string | null} [name]
 */

/**
 * @typedef {object} Track
 * @property {"figure" | "fault" | "unsampled"} kind the last two say when a device, or a host, was not sampled
 * @property {number} host
 * @property {number} domain
 * @property {string} device
 * @property {string} name
 * @property {number} peak
 */

/** @typedef {{ doc: string | null, fields: Record<string, string> }} EventType with each field's unit */

export const IDLE_DOMAIN = 0x7fff;

export const trace = {
  end: 1,
  from: 0,
  to: 1,
  cpu_khz: 0,
  records: 0,
  lost_records: 0,
  lost_records_exact: true,
  ending: /** @type {?string} */ (null),
  hosts: /** @type {string[]} */ ([]),
  nodes: /** @type {string[]} */ ([]),
  lanes: /** @type {Lane[]} */ ([]),
  tracks: /** @type {Track[]} */ ([]),
  events: /** @type {Record<string, EventType>} */ ({}),
  values: /** @type {Record<string, Record<string, true>>} */ ({}),
};

/** The first lane of each domain, by "HOST/DOMAIN". */
export const domains = /** @type {Map<string, Lane>} */ (new Map());

/** @param {typeof trace} outline */
export function adopt(outline) {
  Object.assign(trace, outline, { end: Math.max(outline.end, 1) });
  for (const lane of trace.lanes) {
    if (lane.kind !== "cpu" && !domains.has(keyOf(lane))) {
      domains.set(keyOf(lane), lane);
    }
  }
}

/** @param {{ host: number | null, domain?: number | null }} who */
export function keyOf(who) {
  return `${who.host}/${who.domain}`;
}

/** @param {{ host: number, domain?: number }} who */
export function nameDomain(who) {
  return domains.get(keyOf(who))?.name ?? `domain ${who.domain}`;
}

/** @param {Lane} lane */
export function nameDomainAmongHosts(lane) {
  return (trace.hosts.length > 1 ? `${trace.hosts[lane.host]}/` : "") + nameDomain(lane);
}

/** @param {Lane} lane */
export function nameLane(lane) {
  if (lane.kind === "cpu") {
    return `CPU ${lane.number}`;
  }
  return `${lane.kind === "guest" ? "Inside " : ""}${nameDomain(lane)}, vCPU ${lane.number}`;
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en-US");
}

/**
 * @param {number} count
 * @param {string} thing
 */
export function formatMany(count, thing) {
  return `${formatCount(count)} ${thing}${count === 1 ? "" : "s"}`;
}

/** @param {number} ns */
export function formatNs(ns) {
  const units = /** @type {const} */ ([[1e9, "s"], [1e6, "ms"], [1e3, "us"]]);
  const unit = units.find(([size]) => Math.abs(ns) >= size);
  return unit ? `${(ns / unit[0]).toFixed(2)} ${unit[1]}` : `${Math.round(ns)} ns`;
}

/** In ns or, if the clock rate is not known, still in cycles. @param {number} cycles */
export function toUnits(cycles) {
  return trace.cpu_khz ? cycles * 1e6 / trace.cpu_khz : cycles;
}

/** @param {number} units */
export function toCycles(units) {
  return trace.cpu_khz ? units * trace.cpu_khz / 1e6 : units;
}

/** @param {number} cycles */
export function formatDuration(cycles) {
  return trace.cpu_khz ? formatNs(toUnits(cycles)) : formatMany(Math.round(cycles), "cycle");
}

/** As `dump` writes it. @param {number} ns */
export function formatSeconds(ns) {
  return `${Math.floor(ns / 1e9)}.${String(ns % 1e9).padStart(9, "0")}`;
}

/**
 * @param {number} cycles
 * @param {number} step the finest difference that must show, in units
 */
export function formatTime(cycles, step = 1) {
  if (!trace.cpu_khz) {
    return formatCount(Math.round(cycles));
  }
  const digits = Math.min(Math.max(9 - Math.floor(Math.log10(step) + 1e-9), 0), 9);
  return `${(toUnits(cycles) / 1e9).toFixed(digits)} s`;
}
