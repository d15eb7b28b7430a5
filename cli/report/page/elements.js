// Elements, figures and tables. Whatever comes from the job enters the page only as a text node.
"use strict";

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const rounded = (value) => String(Number(value.toPrecision(3)));
function scaled(value, step, units) {
  let index = 0;
  for (; value >= Math.min(step, 999.5) && index + 1 < units.length; ++index) value /= step;
  return `${rounded(value)} ${units[index]}`.trim();
}
const known = (show) => (value) => (value === null || value === undefined ? "–" : show(value));
const text = known(String);
const count = known((value) => value.toLocaleString("en"));
const number = known((value) => scaled(value, 1000, ["", "k", "M", "G", "T", "P"]));
const size = known((value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]));
const rate = known((value) => scaled(value, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]));
const percent = known((value) => `${(100 * value).toFixed(1)}%`);
const time = known((value) =>
  value === 0 ? "0" : value >= 1000 ? `${value.toFixed(0)} s` : scaled(value * 1e6, 1000, ["µs", "ms", "s"]));

const paint = (colour) => `background: var(--${colour})`;
const legend = (entries) =>
  html("div", { class: "legend" },
    entries.map(([name, colour]) => html("span", {}, html("i", { style: paint(colour) }), name)));

// A column is [title, field or function, format]. Unknown values sort last either way.
function table(id, rows, columns) {
  const kMostRows = 2000;
  const valueOf = (row, [, field]) => (typeof field === "function" ? field(row) : row[field]) ?? null;
  const classOf = (column) => (column[2] === text ? "text" : "");
  const body = html("tbody", {});
  const show = (sorted) =>
    body.replaceChildren(...sorted.slice(0, kMostRows).map((row) =>
      html("tr", {}, columns.map((column) => {
        const shown = column[2](valueOf(row, column));
        return html("td", { class: classOf(column), title: shown }, shown);
      }))));
  const heads = columns.map((column) => {
    const head = html("th", { class: classOf(column) }, html("button", {}, column[0]));
    head.onclick = () => {
      const before = head.getAttribute("aria-sort");
      const ascending = before ? before === "descending" : column[2] === text;
      for (const other of heads) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      show([...rows].sort((left, right) => {
        const [a, b] = [valueOf(left, column), valueOf(right, column)];
        if (a === null || b === null) return (a === null) - (b === null);
        return ((a > b) - (a < b)) * (ascending ? 1 : -1);
      }));
    };
    return head;
  });
  show(rows);
  return html("div", { class: "table" },
    html("table", { id }, html("thead", {}, html("tr", {}, heads)), body),
    rows.length > kMostRows ? html("p", {}, `The first ${count(kMostRows)} of ${count(rows.length)} rows.`) : null);
}
