// A picture from the server, and each of its lanes as an image that can be stretched.
import { colour, colourOfValue, NOTHING, OTHER, split, STATES, UNKNOWN } from "./colours.js";
import { nameDomain } from "./trace.js";

/** @typedef {[from: number, to: number, value: number, detail: number]} Stroke */
/** @typedef {[from: number, fromLane: number, to: number | null, toLane: number, bytes: number]} Arrow */
/** @typedef {{ count: number, arrows: Arrow[] }} ArrowList */

/**
 * @typedef {object} Answer
 * @property {number} from
 * @property {number} column_cycles
 * @property {number} columns
 * @property {number} bytes
 * @property {boolean} is_exact
 * @property {boolean} is_coarse
 * @property {ArrowList} messages
 * @property {ArrowList} signals
 * @property {Record<string, [tid: number, comm: string]>} threads
 * @property {{ lane: number, pixels: string, strokes: Stroke[] | null }[]} lanes
 */

/** @typedef {{ first: number, count: number, share: number }} Run of columns */

// As struct xt_pixel.
const PIXEL = { bytes: 16, values: 0, shares: 6, other: 9, unknown: 10, lost: 11, events: 12 };
const VALUES = 3;
const WHOLE = 255;
const MIN_STACKED_HEIGHT = 7;

export class Strip {
  /** @type {HTMLCanvasElement | null} */
  #image = null;
  #imageKey = "";

  /**
   * @param {Answer["lanes"][number]} answer
   * @param {number} columns
   */
  constructor({ pixels, strokes }, columns) {
    const text = atob(pixels);
    this.bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) {
      this.bytes[i] = text.charCodeAt(i);
    }
    this.data = new DataView(this.bytes.buffer);
    this.columns = columns;
    this.strokes = strokes;
    this.unknown = this.#findRuns(PIXEL.unknown);
    this.lost = this.#findRuns(PIXEL.lost);
  }

  /** @param {number} offset */
  #findRuns(offset) {
    const runs = /** @type {Run[]} */ ([]);
    for (let column = 0; column < this.columns; column++) {
      const share = this.bytes[column * PIXEL.bytes + offset] / WHOLE;
      const last = runs.at(-1);
      if (last?.share === share && last.first + last.count === column) {
        last.count++;
      } else if (share) {
        runs.push({ first: column, count: 1, share });
      }
    }
    return runs;
  }

  /** @param {number} column */
  countEvents(column) {
    const isWithin = column >= 0 && column < this.columns;
    return isWithin ? this.data.getUint32(column * PIXEL.bytes + PIXEL.events, true) : 0;
  }

  /** @param {number} column */
  read(column) {
    const at = column * PIXEL.bytes;
    const parts = [];
    for (let i = 0; i <= VALUES; i++) {
      const share = this.bytes[at + PIXEL.shares + i] / WHOLE;
      if (share) {
        const value = i < VALUES ? this.data.getUint16(at + PIXEL.values + 2 * i, true) : OTHER;
        parts.push({ value, share });
      }
    }
    return { parts, unknown: this.bytes[at + PIXEL.unknown] / WHOLE, isLost: !!this.bytes[at + PIXEL.lost] };
  }

  /**
   * A pixel for each column. The shares are stacked or, in a narrow lane, the greatest is faded.
   * @param {import("./trace.js").Lane} lane
   * @param {number} height
   * @param {Answer["threads"]} threads
   * @param {string} focus
   */
  image(lane, height, threads, focus) {
    const key = [height, focus, colour("page")].join();
    if (this.#image && key === this.#imageKey) {
      return this.#image;
    }
    const isStacked = height >= MIN_STACKED_HEIGHT;
    const image = new ImageData(this.columns, isStacked ? height : 1);
    const inks = /** @type {Map<number, number[]>} */ (new Map());
    /** @param {number} value */
    const findInk = (value) => inks.get(value) ??
      inks.set(value, split(colourOfValue(lane, value, threads, focus))).get(value) ?? [];
    for (let column = 0; column < this.columns; column++) {
      (isStacked ? stack : fade)(image, column, this.read(column).parts, findInk);
    }
    this.#image = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
    this.#image.getContext("2d")?.putImageData(image, 0, 0);
    this.#imageKey = key;
    return this.#image;
  }
}

/** @typedef {{ value: number, share: number }} Part */

/**
 * @param {ImageData} image
 * @param {number} at
 * @param {number[]} ink
 * @param {number} opacity
 */
function setPixel({ data }, at, ink, opacity) {
  data[4 * at] = ink[0];
  data[4 * at + 1] = ink[1];
  data[4 * at + 2] = ink[2];
  data[4 * at + 3] = 255 * opacity;
}

/**
 * @param {ImageData} image
 * @param {number} column
 * @param {Part[]} parts
 * @param {(value: number) => number[]} findInk
 */
function stack(image, column, parts, findInk) {
  let level = 0;
  let y = 0;
  for (const { value, share } of parts) {
    const ink = findInk(value);
    level += share * image.height;
    // Even the smallest share gets a pixel, if there is one left.
    const end = Math.min(Math.max(Math.round(level), y + 1), image.height);
    const opacity = Math.min(0.3 + share * image.height, 1);
    for (; y < end; y++) {
      setPixel(image, (image.height - 1 - y) * image.width + column, ink, opacity);
    }
  }
}

/** @type {typeof stack} */
function fade(image, column, parts, findInk) {
  if (parts.length) {
    const greatest = parts.reduce((one, other) => other.share > one.share ? other : one);
    const busy = parts.reduce((sum, part) => sum + part.share, 0);
    setPixel(image, column, findInk(greatest.value), Math.min(0.1 + 0.9 * busy, 1));
  }
}

export class Picture {
  /**
   * @param {Answer} answer
   * @param {string} filter with which it was asked for
   */
  constructor(answer, filter) {
    this.answer = answer;
    this.to = answer.from + answer.columns * answer.column_cycles;
    // The overview has counted every event.
    this.filter = answer.is_exact ? filter : "";
    this.strips = new Map(answer.lanes.map((each) => [each.lane, new Strip(each, answer.columns)]));
  }

  /** @param {number} time */
  findColumn(time) {
    return Math.floor((time - this.answer.from) / this.answer.column_cycles);
  }

  /** @param {number} column */
  findTime(column) {
    return this.answer.from + column * this.answer.column_cycles;
  }
}

/**
 * @param {import("./trace.js").Lane} lane
 * @param {number} value
 * @param {Answer["threads"]} threads
 * @returns {string}
 */
export function nameValue(lane, value, threads) {
  if (value === OTHER || value === UNKNOWN) {
    return value === OTHER ? "others" : "unknown";
  }
  if (value === NOTHING) {
    return lane.kind === "vcpu" ? "blocked" : "idle";
  }
  if (lane.kind === "guest") {
    return threads[value] ? `${threads[value][1]} (${threads[value][0]})` : "a thread";
  }
  return lane.kind === "cpu" ? nameDomain({ host: lane.host, domain: value }) : STATES[value];
}
