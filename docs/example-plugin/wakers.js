// The example plugin's own view: a bar for each domain, divided by who woke it.

/** @typedef {{ host: string | null, domain: number, name: string | null }} Waker */
/** @typedef {Waker & { woke: number, woke_name: string | null, count: number }} Row */

const WIDTH = 520;

/**
 * @param {HTMLElement} element
 * @param {{ wakers: Row[] }} report as `xentrail report wakers --json` prints it
 * @param {{ colourOfDomain: (domain: number, host: string | null) => string }} viewer
 */
export function draw(element, report, viewer) {
  const total = report.wakers.reduce((sum, row) => sum + row.count, 0);
  const table = document.createElement("table");

  table.createCaption().textContent = "Each domain's wake-ups, in the colours of those who woke it";
  for (const woken of new Set(report.wakers.map((row) => row.woke))) {
    const rows = report.wakers.filter((row) => row.woke === woken);
    const line = table.insertRow();
    // A guest chose the name, so it must be set as text.
    line.insertCell().textContent = rows[0].woke_name ?? `domain ${woken}`;
    line.insertCell().append(...rows.map((row) => {
      const bar = document.createElement("span");
      bar.title = `${row.count} by ${row.name ?? `domain ${row.domain}`}`;
      Object.assign(bar.style, {
        display: "inline-block",
        width: `${WIDTH * row.count / total}px`,
        height: "12px",
        background: viewer.colourOfDomain(row.domain, row.host),
      });
      return bar;
    }));
  }
  element.append(table);
}
