// --control: the form that starts a session.
import { order, present } from "./api.js";
import { button, make, noteList, paragraph, table } from "./dom.js";

/** @typedef {{ name: string, domain: number, kernel: string, abilities: string[] }} Node */

const MAX_PROBES_SHOWN = 60;
const CLASSES = {
  "sched.min": "runstates",
  "sched": "all of the scheduler",
  "hvm": "exits",
  "pv": "PV traps",
  "mem": "memory and grants",
  "hw": "interrupts",
  "dom0op": "domains",
  "all": "everything",
};

/**
 * @param {string} label
 * @param {Partial<HTMLInputElement>} properties
 */
function checkbox(label, properties) {
  return make("label", {}, make("input", { type: "checkbox", ...properties }), ` ${label}`);
}

/**
 * @param {string} label
 * @param {Partial<HTMLInputElement>} properties
 */
function field(label, properties) {
  return make("label", {}, `${label} `, make("input", { size: 6, ...properties }));
}

/**
 * @param {string} legend
 * @param {...import("./dom.js").Child} children
 */
function group(legend, ...children) {
  return make("fieldset", {}, make("legend", {}, legend), ...children);
}

async function listNodes() {
  const nodes = /** @type {Node[]} */ ((await order("nodes")).answer);
  if (!nodes.length) {
    return [paragraph("No domain runs xentrail-agent, so only the hypervisor can be recorded.")];
  }
  return [table(["Node", ">Domain", "Kernel", "Can probe"], nodes.map((node) => ({
    cells: [checkbox(node.name, { name: "on", value: String(node.domain) }), String(node.domain),
      node.kernel, node.abilities.join(" ")],
  })))];
}

/**
 * @param {HTMLFormElement} form
 * @param {string} pattern
 * @param {HTMLTextAreaElement} probes
 */
async function findProbes(form, pattern, probes) {
  const node = new FormData(form).get("on");
  if (!node) {
    return [paragraph("Choose a node first.")];
  }
  const glob = /[*:]/.test(pattern) ? pattern : `*${pattern}*`;
  const found = /** @type {{ probe: string, fields: string | null }[]} */ (
    (await order("probes", { node: String(node), pattern: glob })).answer);
  return [
    ...found.slice(0, MAX_PROBES_SHOWN).map(({ probe, fields }) => button(probe, () => {
      probes.value = `${probes.value.trimEnd()}\n${probe}\n`.trimStart();
    }, { title: fields ?? "" })),
    found.length > MAX_PROBES_SHOWN && paragraph(`and ${found.length - MAX_PROBES_SHOWN} more`),
  ];
}

/** @param {HTMLFormElement} form */
function makeProbeChoice(form) {
  const probes = make("textarea", { name: "probe", rows: 2, ariaLabel: "Probes", spellcheck: false,
    placeholder: "One on each line, such as kprobe:tcp_sendmsg(size=arg2)" });
  const found = make("div", { className: "found" });
  const pattern = make("input", { ariaLabel: "Find probes", placeholder: "tcp_send", size: 16 });
  const find = () => present(found, "Asking the node", () => findProbes(form, pattern.value, probes));
  pattern.onkeydown = (event) => {
    if (event.key === "Enter") {
      event.preventDefault();
      find();
    }
  };
  return group("In the chosen nodes",
    checkbox("threads", { name: "threads" }), checkbox("sockets", { name: "sockets" }),
    checkbox("their stacks", { name: "stacks" }), pattern, button("Find probes", find), found, probes);
}

/** @param {HTMLFormElement} form */
function readForm(form) {
  const data = new FormData(form);
  return {
    ...Object.fromEntries([...data].map(([key, value]) => [key, String(value).trim()])),
    "on": data.getAll("on").join(),
    "evt-mask": data.getAll("evt-mask").join(),
    "probe": String(data.get("probe")).split("\n").map((line) => line.trim()),
  };
}

function suggestName() {
  return `trace-${new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}`;
}

/** @param {() => unknown} hasStarted */
export function makeOrderForm(hasStarted) {
  const nodes = make("div");
  const outcome = make("div", { role: "status" });
  const form = make("form");
  const start = make("button", { className: "main" }, "Start");
  form.append(make("h3", {}, "A new session"), nodes,
    group("Xen's events", ...Object.entries(CLASSES).map(([value, label]) =>
      checkbox(label, { name: "evt-mask", value, title: value, checked: value === "sched.min" }))),
    makeProbeChoice(form),
    group("", field("Name", { name: "name", value: suggestName(), size: 22, required: true }),
      field("Stop after", { name: "time-interval", placeholder: "30s" }),
      field("Keep only the last", { name: "keep", placeholder: "10s", title: "A flight recorder" }), start),
    outcome);
  form.onsubmit = async (event) => {
    event.preventDefault();
    start.disabled = true;
    await present(outcome, "Starting", async () => {
      const { notes } = await order("start", readForm(form));
      /** @type {HTMLInputElement} */ (form.elements.namedItem("name")).value = suggestName();
      return [noteList(notes)];
    });
    start.disabled = false;
    hasStarted();
  };
  present(nodes, "Looking for agents", listNodes);
  return form;
}
