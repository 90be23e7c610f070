// However long the trace, no view draws more than about one shape for each of these columns.
const COLUMNS = 400;
const END_US = Math.max(...DATA.runs.map((run) => run.endUs));

// The events of each pipe of each core, as lists of row numbers in time order.
function lanesOf(run) {
  const lanes = Array.from({ length: run.cores }, () => DATA.pipes.map(() => []));
  run.events.core.forEach((core, row) => lanes[core][run.events.pipe[row]].push(row));
  return lanes;
}

// The rows inside the window, with neighbours that are too narrow to see merged into one bar.
function bars(events, rows, [from, to]) {
  const narrow = (to - from) / COLUMNS, found = [];
  for (const row of rows) {
    const last = found.at(-1), end = events.end[row];
    const start = Math.max(events.start[row], last ? last.end : 0);
    if (end < from || start > to) continue;
    if (last && end - last.start < narrow) Object.assign(last, { end, count: last.count + 1 });
    else found.push({ row, start, end, count: 1 });
  }
  return found;
}

function timelineTraces(run, lanes, view) {
  const { events } = run;
  return [1, 0].flatMap((waits) => lanes[view.core].map((rows, pipe) => {
    const found = bars(events, rows.filter((row) => events.waits[row] === waits), view.range);
    const label = ({ row, start, end, count }) => [
      `${run.names[events.name[row]]} ${run.subjects[events.subject[row]]}`,
      run.lines[events.line[row]],
      `${(end - start).toFixed(3)} µs` + (count > 1 ? `, ${count} instructions` : ""),
    ].map(plain).join("<br>");
    return {
      type: "bar", orientation: "h", hoverinfo: "text", width: waits ? 0.25 : 0.7,
      y: found.map(() => pipe), base: found.map((bar) => bar.start), x: found.map((bar) => bar.end - bar.start),
      hovertext: found.map(label), customdata: found.map((bar) => events.line[bar.row]), opacity: waits ? 0.25 : 1,
      marker: {
        color: found.map((bar) => (events.line[bar.row] === view.line ? "#1d2127" : DATA.colours[pipe])),
        line: { color: "#fff", width: found.length < COLUMNS / 3 ? 0.5 : 0 },
      },
    };
  }));
}

function busyShares(run, lanes, { pipe, range: [from, to] }) {
  const { events } = run, width = (to - from) / COLUMNS;
  return lanes.map((core) => {
    const shares = new Array(COLUMNS).fill(0);
    let reached = from;
    for (const row of core[pipe]) {
      if (events.waits[row]) continue;
      const start = (Math.max(events.start[row], reached) - from) / width;
      const end = (Math.min(events.end[row], to) - from) / width;
      for (let k = Math.floor(start); k < end && k < COLUMNS; k++) shares[k] += Math.min(end, k + 1) - Math.max(start, k);
      reached = Math.max(reached, events.end[row]);
    }
    return shares;
  });
}

function listSource(element, run, choose) {
  const table = element.appendChild(document.createElement("table"));
  for (const [location, text, cycles, line] of run.listing) {
    const row = table.insertRow();
    for (const cell of [location, cycles ? `${cycles.toLocaleString("en")} cycles` : "", text]) row.insertCell().textContent = cell;
    if (line < 0) continue;
    Object.assign(row, { className: "issues", onclick: () => choose(line) }).dataset.line = line;
  }
}

function drawBuffers(element, run) {
  const column = (k) => run.buffers.map((buffer) => buffer[k]);
  draw(element, [{
    type: "bar", orientation: "h", y: column(0).map((_, k) => k), base: column(1), x: column(2), marker: { color: DATA.colours[1] },
    hoverinfo: "text", hovertext: run.buffers.map(([name, at, size]) => `${plain(name)}: ${size} bytes at ${at}`),
  }], {
    height: Math.min(600, 70 + 18 * run.buffers.length),
    xaxis: { range: [0, run.ubBytes], title: { text: "address in bytes" } },
    yaxis: { autorange: "reversed", automargin: true, zeroline: false, tickvals: column(0).map((_, k) => k), ticktext: column(0).map(plain) },
  });
}

function drawRoofline(element, { instructions, bytes, cycles, peak, slopes }) {
  if (!instructions || !bytes) return element.append("A roofline needs both vector work and copies.");
  const intensity = instructions / bytes, knees = Object.values(slopes).map((slope) => peak / slope);
  const left = Math.min(intensity, ...knees) / 8, right = Math.max(intensity, ...knees) * 8;
  const roofs = Object.entries(slopes).map(([name, slope], k) => ({
    name: `${name} and the two ports of each core`, mode: "lines", x: [left, peak / slope, right], y: [left * slope, peak, peak],
    line: { color: DATA.colours[1 + 2 * k] },
  }));
  const point = { name: "this launch", mode: "markers", x: [intensity], y: [instructions / cycles], marker: { size: 11, color: DATA.colours[2] } };
  draw(element, [...roofs, point], {
    height: 300, showlegend: true, legend: { x: 1, y: 0.04, xanchor: "right" },
    xaxis: { type: "log", dtick: 1, title: { text: "vector instructions per byte moved" } },
    yaxis: { type: "log", dtick: 1, title: { text: "instructions per cycle" } },
  });
}

async function showRun(section, run) {
  const part = (name) => section.querySelector(`.${name}`), lanes = lanesOf(run);
  const view = { core: run.slowest, pipe: 2, line: -1, range: [0, END_US] };
  const timeAxis = () => ({ range: [...view.range], title: { text: "µs from the start of the first core" } });

  async function update(changes) {
    Object.assign(view, changes);
    part("core").value = view.core;
    part("pipe").value = view.pipe;
    const [from, to] = view.range, width = (to - from) / COLUMNS;
    await draw(part("timeline"), timelineTraces(run, lanes, view), {
      height: 200, barmode: "overlay", hovermode: "closest", xaxis: timeAxis(),
      yaxis: { range: [3.5, -0.5], fixedrange: true, zeroline: false, tickvals: [0, 1, 2, 3], ticktext: DATA.pipes },
    });
    await draw(part("cores"), [{
      type: "heatmap", z: busyShares(run, lanes, view), x0: from + width / 2, dx: width, zmin: 0, zmax: 1, showscale: false,
      colorscale: [[0, "#f1f2f4"], [1, DATA.colours[view.pipe]]], hovertemplate: "core %{y}: %{z:.0%} busy<extra></extra>",
    }], {
      height: Math.min(320, 90 + 12 * run.cores), xaxis: timeAxis(),
      yaxis: { autorange: "reversed", fixedrange: true, dtick: Math.ceil(run.cores / 8), title: { text: "core" } },
    });
  }

  function choose(line) {
    section.querySelector(".chosen")?.classList.remove("chosen");
    const row = section.querySelector(`[data-line="${line}"]`);
    row?.classList.add("chosen");
    if (row) part("source").scrollTop = row.offsetTop - 90;
    return update({ line });
  }

  function zoom(event) {
    if ("xaxis.range[0]" in event) update({ range: [event["xaxis.range[0]"], event["xaxis.range[1]"]] });
  }

  lanes.forEach((_, core) => part("core").add(new Option(core, core)));
  DATA.pipes.forEach((name, pipe) => part("pipe").add(new Option(name, pipe)));
  for (const name of ["core", "pipe"]) part(name).onchange = () => update({ [name]: Number(part(name).value) });
  listSource(part("source"), run, choose);
  drawBuffers(part("ub"), run);
  drawRoofline(part("roofline"), run.roofline);
  await update({});
  for (const name of ["timeline", "cores"]) {
    part(name).on("plotly_relayout", zoom);
    part(name).on("plotly_doubleclick", () => update({ range: [0, END_US] }));
  }
  part("timeline").on("plotly_click", (event) => choose(event.points[0].customdata));
  part("cores").on("plotly_click", (event) => update({ core: event.points[0].y }));
}

Promise.all([...document.querySelectorAll(".run")].map((section, k) => showRun(section, DATA.runs[k])))
  .then(() => (document.body.dataset.ready = "true"));
