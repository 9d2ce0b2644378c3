// Asking the server. docs/viewer.md has the routes.
import { fill, noteList, paragraph } from "./dom.js";

/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Parameters */

/**
 * @template Answer
 * @typedef {{ answer: Answer, notes: string[] }} Reply
 */

export class Refusal extends Error {
  /** @param {string[]} notes */
  constructor(notes) {
    super(notes.join(" "));
    this.notes = notes;
  }
}

const BUSY_TRIES = 20;
const BUSY_PAUSE_MS = 250;

/** @param {number} ms */
export function pause(ms) {
  return new Promise((resume) => setTimeout(resume, ms));
}

/** @param {Parameters} parameters */
function formatQuery(parameters) {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(parameters)) {
    for (const each of [value].flat()) {
      if (each || each === 0) {
        query.append(key, each === true ? "1" : String(each));
      }
    }
  }
  return query;
}

/**
 * @param {string} route
 * @param {Parameters} parameters those that are empty or false are left out
 * @param {RequestInit} options
 * @returns {Promise<Reply<any>>}
 */
export async function ask(route, parameters = {}, options = {}) {
  for (let tries = 1; ; tries++) {
    const response = await fetch(`api/${route}?${formatQuery(parameters)}`, options).catch((error) => {
      options.signal?.throwIfAborted();
      throw new Refusal([`The server does not answer (${error.message}). ` +
        "Is `xentrail view` still running?"]);
    });
    if (response.headers.get("Content-Type") !== "application/json") {
      throw new Refusal([await response.text() || response.statusText]);
    }
    const reply = await response.json();
    if (reply.ok) {
      return reply;
    }
    if (response.status !== 503 || tries === BUSY_TRIES) {
      throw new Refusal(reply.notes);
    }
    await pause(BUSY_PAUSE_MS);
  }
}

/**
 * @param {string} route
 * @param {Parameters} parameters
 */
export function order(route, parameters = {}) {
  return ask(route, parameters, { method: "POST" });
}

/** @param {unknown} error */
export function isCancelled(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** @param {unknown} error */
export function describeFailure(error) {
  const notes = error instanceof Refusal ? error.notes : [String(error)];
  return [paragraph(notes.at(-1) ?? "", "alarm"), noteList(notes.slice(0, -1))];
}

/** One question at a time: a new one cancels the last, whose worker then ends. */
export class LatestRequest {
  #controller = new AbortController();

  cancel() {
    this.#controller.abort();
    this.#controller = new AbortController();
  }

  /**
   * @param {string} route
   * @param {Parameters} parameters
   */
  ask(route, parameters = {}) {
    this.cancel();
    return ask(route, parameters, { signal: this.#controller.signal });
  }
}

const BUSY_DELAY_MS = 200;

/**
 * Fill an element with what the work makes, or else with why it failed. It says so if that is slow.
 * @param {HTMLElement} element
 * @param {string} doing
 * @param {() => Promise<import("./dom.js").Child[]>} work
 */
export async function present(element, doing, work) {
  const timer = setTimeout(() => fill(element, paragraph(doing, "faint busy")), BUSY_DELAY_MS);
  element.ariaBusy = "true";
  try {
    fill(element, ...await work());
  } catch (error) {
    if (isCancelled(error)) {
      return;
    }
    fill(element, ...describeFailure(error));
  } finally {
    clearTimeout(timer);
  }
  element.ariaBusy = "false";
}
