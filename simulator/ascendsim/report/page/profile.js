// However long the trace, no view draws more than about one shape for each of these columns.
const COLUMNS = 400;
const END_US = Math.max(...DATA.runs.map((run) => run.endUs));
const CHOSEN_COLOUR = "#1d2127";
const BUFFER_COLOUR = "#0072b2";
const ROOF_COLOURS = ["#0072b2", "#009e73"];
const LAUNCH_COLOUR = "#d55e00";

// The pipes of one core, in the order in which its events number them.
function pipesOf(run, core) {
  return run.pipes.filter((pipe) => pipe.kind === run.cores[core].kind);
}

// The events of each pipe of each core, as lists of row numbers in time order.
function lanesOf(run) {
  const lanes = run.cores.map((_, core) => pipesOf(run, core).map(() => []));
  run.events.core.forEach((core, row) => lanes[core][run.events.pipe[row]].push(row));
  return lanes;
}

// The rows inside the window, with neighbours that are too narrow to see merged into one bar.
function bars(events, rows, [from, to]) {
  const narrow = (to - from) / COLUMNS;
  const found = [];
  for (const row of rows) {
    const last = found.at(-1);
    const start = Math.max(events.start[row], last ? last.end : 0);
    const end = events.end[row];
    if (end < from || start > to) continue;
    if (last && end - last.start < narrow) {
      last.end = end;
      last.count += 1;
    } else {
      found.push({ row, start, end, count: 1 });
    }
  }
  return found;
}

function barLabel(run, { row, start, end, count }) {
  const { events } = run;
  let duration = `${(end - start).toFixed(3)} µs`;
  if (count > 1) duration += `, ${count} instructions`;
  const what = `${run.names[events.name[row]]} ${run.subjects[events.subject[row]]}`;
  return [what, run.lines[events.line[row]], duration].map(plain).join("<br>");
}

// The bars of one pipe: either its waits, or its work.
function pipeTrace(run, pipe, rows, waits, view) {
  const { events } = run;
  const wanted = rows.filter((row) => Boolean(events.waits[row]) === waits);
  const found = bars(events, wanted, view.range);
  const lines = found.map((bar) => events.line[bar.row]);
  return {
    type: "bar",
    orientation: "h",
    width: waits ? 0.25 : 0.7,
    opacity: waits ? 0.25 : 1,
    y: found.map(() => pipe.index),
    base: found.map((bar) => bar.start),
    x: found.map((bar) => bar.end - bar.start),
    hoverinfo: "text",
    hovertext: found.map((bar) => barLabel(run, bar)),
    customdata: lines,
    marker: {
      color: lines.map((line) => (line === view.line ? CHOSEN_COLOUR : pipe.colour)),
      line: { color: "#fff", width: found.length < COLUMNS / 3 ? 0.5 : 0 },
    },
  };
}

function timeAxis(view) {
  return { range: [...view.range], title: { text: "µs from the start of the first core" } };
}

function drawTimeline(element, run, lanes, view) {
  const pipes = pipesOf(run, view.core);
  const traces = [];
  for (const waits of [true, false]) {
    for (const pipe of pipes) traces.push(pipeTrace(run, pipe, lanes[view.core][pipe.index], waits, view));
  }
  return draw(element, traces, {
    height: 60 + 35 * pipes.length,
    barmode: "overlay",
    hovermode: "closest",
    xaxis: timeAxis(view),
    yaxis: {
      range: [pipes.length - 0.5, -0.5],
      fixedrange: true,
      zeroline: false,
      tickvals: pipes.map((pipe) => pipe.index),
      ticktext: pipes.map((pipe) => plain(pipe.name)),
    },
  });
}

// For each column of the window, the share of it in which these rows do work.
function busyShares(events, rows, [from, to]) {
  const width = (to - from) / COLUMNS;
  const shares = new Array(COLUMNS).fill(0);
  let reached = from;
  for (const row of rows) {
    if (events.waits[row]) continue;
    const start = (Math.max(events.start[row], reached) - from) / width;
    const end = (Math.min(events.end[row], to) - from) / width;
    for (let column = Math.floor(start); column < end && column < COLUMNS; column++) {
      shares[column] += Math.min(end, column + 1) - Math.max(start, column);
    }
    reached = Math.max(reached, events.end[row]);
  }
  return shares;
}

function drawCores(element, run, lanes, view) {
  const pipe = run.pipes[view.pipe];
  const [from, to] = view.range;
  const width = (to - from) / COLUMNS;
  const shares = run.cores.map((core, number) => {
    if (core.kind !== pipe.kind) return new Array(COLUMNS).fill(null); // It has no such pipe.
    return busyShares(run.events, lanes[number][pipe.index], view.range);
  });
  const heatmap = {
    type: "heatmap",
    z: shares,
    x0: from + width / 2,
    dx: width,
    zmin: 0,
    zmax: 1,
    showscale: false,
    colorscale: [[0, "#f1f2f4"], [1, pipe.colour]],
    hoverongaps: false,
    hovertemplate: "core %{y}: %{z:.0%} busy<extra></extra>",
  };
  const count = run.cores.length;
  return draw(element, [heatmap], {
    height: Math.min(320, 90 + 12 * count),
    xaxis: timeAxis(view),
    yaxis: { autorange: "reversed", fixedrange: true, dtick: Math.ceil(count / 8), title: { text: "core" } },
  });
}

function listSource(element, run, choose) {
  const table = element.appendChild(document.createElement("table"));
  for (const [location, text, cycles, line] of run.listing) {
    const row = table.insertRow();
    row.insertCell().textContent = location;
    row.insertCell().textContent = cycles ? `${cycles.toLocaleString("en")} cycles` : "";
    row.insertCell().textContent = text;
    if (line < 0) continue;
    row.className = "issues";
    row.dataset.line = line;
    row.onclick = () => choose(line);
  }
}

function drawMemory(element, { sizeBytes, buffers }) {
  const places = buffers.map((_, place) => place);
  const trace = {
    type: "bar",
    orientation: "h",
    y: places,
    base: buffers.map(([, address]) => address),
    x: buffers.map(([, , size]) => size),
    marker: { color: BUFFER_COLOUR },
    hoverinfo: "text",
    hovertext: buffers.map(([name, address, size]) => `${plain(name)}: ${size} bytes at ${address}`),
  };
  const names = buffers.map(([name]) => plain(name));
  draw(element, [trace], {
    height: Math.min(600, 70 + 18 * buffers.length),
    xaxis: { range: [0, sizeBytes], title: { text: "address in bytes" } },
    yaxis: { autorange: "reversed", automargin: true, zeroline: false, tickvals: places, ticktext: names },
  });
}

function drawRoofline(element, { instructions, bytes, cycles, peak, slopes }) {
  if (!instructions || !bytes) {
    element.append("A roofline needs both vector work and copies.");
    return;
  }
  const intensity = instructions / bytes;
  const knees = Object.values(slopes).map((slope) => peak / slope);
  const left = Math.min(intensity, ...knees) / 8;
  const right = Math.max(intensity, ...knees) * 8;
  const roofs = Object.entries(slopes).map(([name, slope], number) => ({
    name: `${name} and the two ports of each core`,
    mode: "lines",
    x: [left, peak / slope, right],
    y: [left * slope, peak, peak],
    line: { color: ROOF_COLOURS[number] },
  }));
  const point = {
    name: "this launch",
    mode: "markers",
    x: [intensity],
    y: [instructions / cycles],
    marker: { size: 11, color: LAUNCH_COLOUR },
  };
  draw(element, [...roofs, point], {
    height: 300,
    showlegend: true,
    legend: { x: 1, y: 0.04, xanchor: "right" },
    xaxis: { type: "log", dtick: 1, title: { text: "vector instructions per byte moved" } },
    yaxis: { type: "log", dtick: 1, title: { text: "instructions per cycle" } },
  });
}

async function showRun(section, run) {
  const part = (name) => section.querySelector(`.${name}`);
  const lanes = lanesOf(run);
  const firstPipe = Math.max(0, run.pipes.findIndex((pipe) => pipe.computes));
  const view = { core: run.slowest, pipe: firstPipe, line: -1, range: [0, END_US] };

  async function update(changes) {
    Object.assign(view, changes);
    part("core").value = view.core;
    part("pipe").value = view.pipe;
    await drawTimeline(part("timeline"), run, lanes, view);
    await drawCores(part("cores"), run, lanes, view);
  }

  function choose(line) {
    section.querySelector(".chosen")?.classList.remove("chosen");
    const row = section.querySelector(`[data-line="${line}"]`);
    if (row) {
      row.classList.add("chosen");
      part("source").scrollTop = row.offsetTop - 90;
    }
    return update({ line });
  }

  function zoom(event) {
    if ("xaxis.range[0]" in event) update({ range: [event["xaxis.range[0]"], event["xaxis.range[1]"]] });
  }

  run.cores.forEach((core, number) => part("core").add(new Option(core.label, number)));
  run.pipes.forEach((pipe, number) => part("pipe").add(new Option(pipe.label, number)));
  part("core").onchange = () => update({ core: Number(part("core").value) });
  part("pipe").onchange = () => update({ pipe: Number(part("pipe").value) });
  listSource(part("source"), run, choose);
  section.querySelectorAll(".memory").forEach((element, number) => drawMemory(element, run.memories[number]));
  drawRoofline(part("roofline"), run.roofline);
  await update({});
  for (const name of ["timeline", "cores"]) {
    part(name).on("plotly_relayout", zoom);
    part(name).on("plotly_doubleclick", () => update({ range: [0, END_US] }));
  }
  part("timeline").on("plotly_click", (event) => choose(event.points[0].customdata));
  part("cores").on("plotly_click", (event) => update({ core: event.points[0].y }));
}

const sections = [...document.querySelectorAll(".run")];
Promise.all(sections.map((section, number) => showRun(section, DATA.runs[number]))).then(() => {
  document.body.dataset.ready = "true";
});
