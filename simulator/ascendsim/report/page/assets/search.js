const { names, memories, entries } = DATA;
const ROWS_AT_A_TIME = 50;
const REACH = 12; // How near the pointer must be to a dot, in the chart's units.
const MOST_IN_A_TIP = 4;
const COPIED_MS = 1500;
const VARIED = [...names.keys()].filter((index) => entries.some((entry) => entry.parameters[index] !== entries[0].parameters[index]));

const COLUMNS = [
  { heading: "rank", value: (entry) => entry.rank, text: rankText },
  { heading: "µs", style: "figure", value: (entry) => entry.us, text: (entry) => entry.us.toFixed(2) },
  { heading: "speed-up", style: "figure", value: (entry) => entry.speed_up, text: (entry) => `${entry.speed_up.toFixed(2)}×` },
  ...memories.map((memory, index) => ({
    heading: `${memory} bytes`,
    style: "figure",
    value: (entry) => entry.sizes_bytes[index],
    text: (entry) => whole(entry.sizes_bytes[index]),
  })),
  // Where the parameters do not fit side by side, they share one column.
  ...VARIED.map((index) => ({ heading: names[index], style: "parameter", value: (entry) => entry.parameters[index] })),
  { heading: "differs from the best in", style: "tiling", value: changesFromTheBest },
  { heading: "bottleneck", value: (entry) => entry.bottleneck },
  { heading: "bits", value: (entry) => entry.bits },
];
const order = { column: COLUMNS[0], sign: 1, rows: ROWS_AT_A_TIME };

function changesFromTheBest({ parameters }) {
  const changed = VARIED.filter((index) => parameters[index] !== entries[0].parameters[index]);
  return changed.map((index) => `${names[index]}=${parameters[index]}`).join(" ");
}

function rankText(entry) {
  const tie = html("span", { class: "note" }, entry.is_tied && entry.rank > 1 ? "(=1) " : "");
  return [`${entry.rank} `, tie, html("b", {}, entry.marks.join(", "))];
}

// Numbers go by size, and before text.
function compared(one, other) {
  if (typeof one !== typeof other) return typeof one === "number" ? -1 : 1;
  return typeof one === "number" ? one - other : one.localeCompare(other, "en", { numeric: true });
}

// Where the browser allows no copying, the text is offered for copying by hand.
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    prompt("Copy this tiling:", text);
    return false;
  }
}

function rowOf(entry) {
  const cells = COLUMNS.map(({ style = "", value, text }) => html("td", { class: style }, text ? text(entry) : String(value(entry))));
  const button = html("button", { title: entry.tiling }, "Copy");
  button.onclick = async () => {
    if (await copy(entry.tiling)) button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
  };
  return html("tr", { class: entry.marks.length ? `is-${entry.marks[0]}` : "" }, cells, html("td", {}, button));
}

function headingOf(column) {
  const button = html("button", {}, column.heading.split(/(?<=_)/).flatMap((word) => [word, html("wbr")]));
  button.onclick = () => {
    order.sign = order.column === column ? -order.sign : 1;
    order.column = column;
    drawRanking();
  };
  const heading = html("th", { class: column.style ?? "" }, button);
  if (order.column === column) heading.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
  return heading;
}

function fitRanking() {
  const table = document.querySelector(".ranking");
  table.classList.remove("compact");
  table.classList.toggle("compact", table.offsetWidth > table.parentElement.clientWidth);
}

// The best and the default are shown wherever the order puts them.
function drawRanking() {
  const { column, sign } = order;
  const sorted = [...entries].sort((one, other) => sign * compared(column.value(one), column.value(other)));
  const shown = sorted.filter((entry, place) => place < order.rows || entry.marks.length);
  document.querySelector(".ranking thead").replaceChildren(html("tr", {}, COLUMNS.map(headingOf), html("th")));
  document.querySelector(".ranking tbody").replaceWith(html("tbody", {}, shown.map(rowOf)));
  const more = document.querySelector(".more");
  more.hidden = shown.length === entries.length;
  more.textContent = `Show more (${whole(shown.length)} of ${whole(entries.length)})`;
  fitRanking();
}

function connectFront(chart) {
  const dots = [...chart.querySelectorAll("[data-rank]")].map((dot) => ({
    x: Number(dot.getAttribute("cx")),
    y: Number(dot.getAttribute("cy")),
    entry: entries[dot.dataset.rank - 1],
  }));
  dots.reverse(); // Now those that are drawn on top come first.
  const ring = chart.querySelector(".hovered");

  // The nearest dot, and any that lie exactly under it.
  function pointedAt(event) {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    const distance = ({ x, y }) => Math.hypot(x - point.x, y - point.y);
    const nearest = dots.reduce((best, dot) => (distance(dot) < distance(best) ? dot : best));
    return distance(nearest) > REACH ? [] : dots.filter(({ x, y }) => x === nearest.x && y === nearest.y);
  }

  function leave() {
    ring.setAttribute("r", 0);
    hideTip();
  }

  chart.onpointerleave = leave;
  chart.onpointermove = (event) => {
    const found = pointedAt(event);
    if (!found.length) return leave();
    filled(ring, { cx: found[0].x, cy: found[0].y, r: 5 }, []);
    const lines = found.map(({ entry }) => `${[`${entry.us.toFixed(2)} µs`, ...entry.marks].join(", ")}: ${entry.tiling}`);
    if (lines.length > MOST_IN_A_TIP) lines.splice(MOST_IN_A_TIP, Infinity, `and ${lines.length - MOST_IN_A_TIP} more here`);
    showTip(event, lines);
  };
  chart.onclick = async (event) => {
    const [dot] = pointedAt(event);
    if (dot && (await copy(dot.entry.tiling))) showTip(event, ["Copied", dot.entry.tiling]);
  };
}

document.querySelector(".more").onclick = () => {
  order.rows *= 4;
  drawRanking();
};
drawRanking();
addEventListener("resize", fitRanking);
document.querySelectorAll(".front").forEach(connectFront);
document.body.dataset.ready = "true";
