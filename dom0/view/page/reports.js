// The summary, and any report for the selected range.
import { ask, describeFailure, LatestRequest, present } from "./api.js";
import { colour, nameColourOfDomain } from "./colours.js";
import { byId, fill, make, noteList, paragraph } from "./dom.js";
import { scene } from "./scene.js";
import { change, onChange, view } from "./state.js";
import { drawLayout, goToPlace, listIntervals } from "./tables.js";
import { repaint } from "./timeline.js";
import { domains, nameDomainAmongHosts, formatDuration, trace } from "./trace.js";

const TOP_ROWS = 50;
const SETTLE_MS = 250;

const request = new LatestRequest();
const intervals = /** @type {Record<string, import("./state.js").Range[]>} */ ({});
let scripts = /** @type {string[]} */ ([]);
let shownQuestion = "";
let timer = 0;

function markIntervals() {
  scene.intervals = intervals[view.tab] ?? [];
  repaint();
}

/** What a plugin's script is given. docs/plugins.md describes it. */
const FOR_SCRIPTS = Object.freeze({
  version: 1,
  /** @type {(from: number, to: number) => void} */
  show: (from, to) =>
    goToPlace({ from_cycles: from, to_cycles: to, host: null, domain: null, vcpu: null }),
  /** @type {(domain: number, host?: string | null) => string} */
  colourOfDomain: (domain, host) =>
    colour(nameColourOfDomain({ host: Math.max(trace.hosts.indexOf(host ?? ""), 0), domain })),
  spellDuration: formatDuration,
});

/**
 * @param {string} name
 * @param {unknown} report
 */
async function runScript(name, report) {
  const element = make("section", { className: "plugin-view" });
  try {
    await (await import(`./plugins/${name}.js`)).draw(element, report, FOR_SCRIPTS);
  } catch (error) {
    fill(element, paragraph(`The script of ${name} has failed:`, ""), ...describeFailure(error));
  }
  return element;
}

function makeQuestion() {
  const { range, report: name, filter, settings, subject } = view;
  const times = { from: range && `${range.from}cycles`, to: range && `${range.to}cycles` };
  return name === "why"
    ? { ...times, domain: subject }
    : { ...times, name, filter, top: TOP_ROWS, set: settings.split(/\s+/) };
}

function runReport() {
  const name = view.report;
  shownQuestion = JSON.stringify(makeQuestion());
  return present(byId("report"), "Reading the range", async () => {
    if (name === "why" && !view.subject) {
      request.cancel();
      return [paragraph("Choose the domain that was slow.")];
    }
    const { answer, notes } = await request.ask(name === "why" ? "why" : "report", makeQuestion());
    intervals.reports = listIntervals(answer.layout);
    markIntervals();
    return [
      scripts.includes(name) && await runScript(name, answer),
      answer.layout.length ? drawLayout(answer.layout) : paragraph("It found nothing here.", ""),
      noteList(notes),
    ];
  });
}

/** Going to one of its rows selects that row's time, and must not take the report away. */
function follow() {
  const isOwnRow = byId("report").contains(document.activeElement);
  clearTimeout(timer);
  if (view.tab === "reports" && !isOwnRow && JSON.stringify(makeQuestion()) !== shownQuestion) {
    byId("report").ariaBusy = "true";
    timer = setTimeout(() => {
      showScope();
      runReport();
    }, SETTLE_MS);
  }
}

function showScope() {
  const { range, filter, report } = view;
  const time = range ? `the selected ${formatDuration(range.to - range.from)}` : "the whole trace";
  byId("scope").textContent = `Of ${time}${filter && report !== "why" ? ", with the filter" : ""}.` +
    (range ? "" : " Drag along the ruler to select a range.");
}

/** @param {{ name: string, summary: string | null }[]} reports */
function fillChoice(reports) {
  const names = make("select", { ariaLabel: "Report", onchange: () => change({ report: names.value }) },
    ...reports.filter(({ name }) => name !== "compare").map(({ name, summary }) =>
      make("option", { value: name }, summary ? `${name}: ${summary}` : name)));
  const subjects = make("select", { ariaLabel: "Domain", onchange: () => change({ subject: subjects.value }) },
    make("option", { value: "" }, "Choose a domain"), ...[...domains.values()].map((lane) => make("option",
      { value: (trace.hosts.length > 1 ? `${trace.hosts[lane.host]}/` : "") + lane.domain },
      nameDomainAmongHosts(lane))));
  const settings = make("input", { ariaLabel: "Options", placeholder: "Options, as in period=10ms", size: 26,
    onchange: () => change({ settings: settings.value.trim() }) });
  const show = () => {
    [names.value, subjects.value, settings.value] = [view.report, view.subject, view.settings];
    subjects.hidden = view.report !== "why";
    settings.hidden = !subjects.hidden;
  };
  byId("report-choice").onsubmit = (event) => event.preventDefault();
  byId("report-choice").prepend(names, subjects, settings);
  onChange(["report", "subject", "settings"], show);
  show();
}

/** @param {string[]} pluginsWithScripts */
export function startReports(pluginsWithScripts) {
  scripts = pluginsWithScripts;
  fill(byId("report-choice"), make("p", { id: "scope", className: "faint" }));
  present(byId("summary"), "Summing up the trace", async () => {
    const { answer, notes } = await ask("report", { name: "summary", top: TOP_ROWS });
    intervals.summary = listIntervals(answer.layout);
    markIntervals();
    const layout = /** @type {import("./tables.js").Item[]} */ (answer.layout);
    return [drawLayout(layout.filter((item) => item.title !== null)), noteList(notes)];
  });
  ask("reports").then(({ answer }) => fillChoice(answer),
    (error) => fill(byId("report"), ...describeFailure(error)));
  onChange(["tab", "range", "report", "subject", "settings", "filter"], follow);
  onChange(["tab"], markIntervals);
  follow();
}
