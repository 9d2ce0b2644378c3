// What could be typed next in a filter.
import { domains, trace } from "./trace.js";

/** @typedef {{ text: string, hint: string }} Completion */

const MOST = 12;

const OWN_NAMES = {
  event: "the event's name",
  domain: "who was running",
  vcpu: "its vCPU",
  cpu: "the physical CPU",
  time: "from the start, as in 1.5s",
  node: "the guest whose agent recorded it",
  host: "the host's name",
  id: "the event's number",
  domain_name: "",
  domain_uuid: "",
  time_ns: "",
  time_cycles: "",
  tsc: "",
};

/** The fields of the events that the filter names come first. @param {string} filter */
function listNames(filter) {
  const events = Object.entries(trace.events);
  const named = events.filter(([name]) => filter.includes(`"${name}"`));
  /** @param {typeof events} some */
  const listFields = (some) => some.flatMap(([name, { fields }]) =>
    Object.keys(fields).map((text) => ({ text, hint: `a field of ${name}` })));
  return [...listFields(named), ...Object.entries(OWN_NAMES).map(([text, hint]) => ({ text, hint })),
    ...listFields(events)];
}

/** @param {string} name */
function listValues(name) {
  if (name === "event") {
    return Object.entries(trace.events).map(([text, { doc }]) => ({ text, hint: doc ?? "" }));
  }
  let texts = Object.keys(Object.hasOwn(trace.values, name) ? trace.values[name] : {});
  if (name.includes("domain")) {
    texts = [...[...domains.values()].flatMap((lane) => lane.name ?? []), "idle"];
  } else if (name === "node" || name === "host") {
    texts = name === "node" ? trace.nodes : trace.hosts;
  }
  return texts.map((text) => ({ text, hint: "" }));
}

/**
 * @param {Completion[]} all
 * @param {string} typed
 */
function choose(all, typed) {
  const wanted = typed.toLowerCase();
  const fitting = all.filter(({ text }) => text.toLowerCase().includes(wanted));
  const begins = fitting.filter(({ text }) => text.toLowerCase().startsWith(wanted));
  const unique = /** @type {Map<string, Completion>} */ (new Map());
  for (const each of [...begins, ...fitting]) {
    unique.set(each.text, unique.get(each.text) ?? each);
  }
  return [...unique.values()].slice(0, MOST);
}

/**
 * Each replaces the text from `start` to the caret.
 * @param {string} before the caret
 * @returns {{ start: number, list: Completion[] }}
 */
export function complete(before) {
  const value = /(\w+)\s*(?:==|!=|!?~|&(?!&)|in\s*[{([](?:\s*"[^"]*"\s*,)*)\s*("[^"]*|)$/.exec(before);
  if (value) {
    const list = choose(listValues(value[1].toLowerCase()), value[2].slice(1))
      .map(({ text, hint }) => ({ text: `"${text.replace(/["\\]/g, "\\$&")}"`, hint }));
    return { start: before.length - value[2].length, list };
  }
  const name = /(?:^|&&|\|\||[!(]|\b(?:and|or|not)\s)\s*(\w*)$/i.exec(before);
  const list = name ? choose(listNames(before), name[1]) : [];
  return { start: before.length - (name?.[1].length ?? 0), list };
}
