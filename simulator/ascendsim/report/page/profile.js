// However long the trace, no view draws more than about one shape for each of these columns.
const COLUMNS = 400;
const END_US = Math.max(...DATA.runs.map((run) => run.endUs));
const CHOSEN_COLOUR = "#1d2127";
const LETTER_PX = 9;
const DIVIDER_COLOUR = "#c9ccd1";
const BUFFER_COLOUR = "#0072b2";
const ROOF_COLOURS = ["#0072b2", "#009e73"];
const LAUNCH_COLOUR = "#d55e00";

// By core and then by pipe, the events as lists of row numbers in time order.
function rowsOf(run) {
  const rows = [];
  for (let block = 0; block < run.blocks; block++) {
    for (const { seat, index } of run.lanes) {
      const core = block * run.coresPerBlock + seat;
      rows[core] ??= [];
      rows[core][index] = [];
    }
  }
  run.events.core.forEach((core, row) => rows[core][run.events.pipe[row]].push(row));
  return rows;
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
      last.busy += end - start;
    } else {
      found.push({ row, start, end, count: 1, busy: end - start });
    }
  }
  return found;
}

function barLabel(run, { row, start, end, count }) {
  const { events } = run;
  let duration = `${(end - start).toFixed(3)} µs`;
  if (count > 1) duration += `, ${count} instructions`;
  const what = `${run.names[events.name[row]]} ${run.subjects[events.subject[row]]}`;
  if (events.waits[row]) duration = `waits ${duration}`;
  return [what, run.lines[events.line[row]], duration].map(plain).join("<br>");
}

// The share of a merged bar that its instructions fill, but enough to be seen.
function fullness({ start, end, busy }) {
  return end > start ? Math.max(0.1, busy / (end - start)) : 1;
}

// The bars of one pipe: either its waits, or its work.
function pipeTrace(run, place, rows, waits, view) {
  const { events } = run;
  const { colour } = run.lanes[place];
  const wanted = rows.filter((row) => Boolean(events.waits[row]) === waits);
  const found = bars(events, wanted, view.range);
  const lines = found.map((bar) => events.line[bar.row]);
  // An outline would hide a bar that is narrower than itself.
  const hairline = (view.range[1] - view.range[0]) / COLUMNS / 2;
  const isOutlined = (bar) => found.length < COLUMNS / 3 && bar.end - bar.start > hairline;
  return {
    type: "bar",
    orientation: "h",
    width: found.map((bar) => (waits ? 0.25 : 0.7) * (run.thinsBars ? fullness(bar) : 1)),
    opacity: waits ? 0.25 : 1,
    y: found.map(() => place),
    base: found.map((bar) => bar.start),
    x: found.map((bar) => bar.end - bar.start),
    hoverinfo: "text",
    hovertext: found.map((bar) => barLabel(run, bar)),
    customdata: lines,
    marker: {
      color: lines.map((line) => (line === view.line ? CHOSEN_COLOUR : colour)),
      line: { color: "#fff", width: found.map((bar) => (isOutlined(bar) ? 0.5 : 0)) },
    },
  };
}

// The two charts of time share it, so that their axes line up.
function timeMargin(run) {
  const letters = Math.max(...run.lanes.map((lane) => lane.label.length));
  return { l: Math.max(60, LETTER_PX * letters), r: 16, t: 8, b: 42 };
}

function timeAxis(view) {
  return { range: [...view.range], title: { text: "µs from the start of the first core" } };
}

// A line above the first lane of each core but the first.
function coreDividers(lanes) {
  const dividers = [];
  lanes.forEach((lane, place) => {
    if (lane.index > 0 || place === 0) return;
    const line = { color: DIVIDER_COLOUR, width: 1 };
    dividers.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: place - 0.5, y1: place - 0.5, line });
  });
  return dividers;
}

function drawTimeline(element, run, rows, view) {
  const { lanes } = run;
  const traces = [];
  for (const waits of [true, false]) {
    lanes.forEach(({ seat, index }, place) => {
      const core = view.block * run.coresPerBlock + seat;
      traces.push(pipeTrace(run, place, rows[core][index], waits, view));
    });
  }
  return draw(element, traces, {
    height: 60 + Math.min(35 * lanes.length, 320),
    margin: timeMargin(run),
    barmode: "overlay",
    hovermode: "closest",
    shapes: coreDividers(lanes),
    xaxis: timeAxis(view),
    yaxis: {
      range: [lanes.length - 0.5, -0.5],
      fixedrange: true,
      zeroline: false,
      tickvals: lanes.map((_, place) => place),
      ticktext: lanes.map((lane) => plain(lane.label)),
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

function drawCores(element, run, rows, view) {
  const pipe = run.pipes[view.pipe];
  const [from, to] = view.range;
  const width = (to - from) / COLUMNS;
  const shares = [];
  for (let block = 0; block < run.blocks; block++) {
    for (const seat of pipe.seats) {
      shares.push(busyShares(run.events, rows[block * run.coresPerBlock + seat][pipe.index], view.range));
    }
  }
  const thickness = 1 / pipe.seats.length; // Two vector cores share the row of their block.
  const heatmap = {
    type: "heatmap",
    z: shares,
    x0: from + width / 2,
    dx: width,
    y0: (thickness - 1) / 2,
    dy: thickness,
    zmin: 0,
    zmax: 1,
    showscale: false,
    colorscale: [[0, "#f1f2f4"], [1, pipe.colour]],
    hovertemplate: `${run.noun} %{y:.0f}: %{z:.0%} busy<extra></extra>`,
  };
  const count = run.blocks;
  return draw(element, [heatmap], {
    height: Math.min(320, 90 + 12 * count),
    margin: timeMargin(run),
    xaxis: timeAxis(view),
    yaxis: { autorange: "reversed", fixedrange: true, dtick: Math.ceil(count / 8), title: { text: run.noun } },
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

function drawVectorRoofline(element, { instructions, bytes, cycles, peak, slopes }) {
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

// Each memory has a roof and a point of one colour. The point cannot lie above its own roof.
function drawCubeRoofline(element, { operations, rate, unit, cores, peak, levels }) {
  const intensities = levels.filter((level) => level.bytes).map((level) => operations / level.bytes);
  const knees = levels.map((level) => peak / level.slope);
  const left = Math.min(...intensities, ...knees) / 8;
  const right = Math.max(...intensities, ...knees) * 8;
  const traces = [];
  levels.forEach(({ name, bytes, slope }, number) => {
    const color = ROOF_COLOURS[number];
    traces.push({
      name: `${name} and ${cores} cube ${cores === 1 ? "core" : "cores"}`,
      mode: "lines",
      x: [left, peak / slope, right],
      y: [left * slope, peak, peak],
      line: { color },
    });
    if (!bytes) return;
    traces.push({
      name: `this launch, by its bytes of ${name}`,
      mode: "markers",
      x: [operations / bytes],
      y: [rate],
      marker: { size: 11, color },
    });
  });
  draw(element, traces, {
    height: 340,
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { type: "log", dtick: 1, title: { text: "cube operations per byte moved" } },
    yaxis: { type: "log", dtick: "D2", tickformat: "~r", title: { text: unit } },
  });
}

async function showRun(section, run) {
  const part = (name) => section.querySelector(`.${name}`);
  const rows = rowsOf(run);
  const firstPipe = Math.max(0, run.pipes.findIndex((pipe) => pipe.computes));
  const view = { block: run.slowest, pipe: firstPipe, line: -1, range: [0, END_US] };

  async function update(changes) {
    Object.assign(view, changes);
    part("core").value = view.block;
    part("pipe").value = view.pipe;
    await drawTimeline(part("timeline"), run, rows, view);
    await drawCores(part("cores"), run, rows, view);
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

  for (let block = 0; block < run.blocks; block++) part("core").add(new Option(block, block));
  run.pipes.forEach((pipe, number) => part("pipe").add(new Option(pipe.label, number)));
  part("core").onchange = () => update({ block: Number(part("core").value) });
  part("pipe").onchange = () => update({ pipe: Number(part("pipe").value) });
  listSource(part("source"), run, choose);
  section.querySelectorAll(".memory").forEach((element, number) => drawMemory(element, run.memories[number]));
  if (run.roofline.operations) drawCubeRoofline(part("roofline"), run.roofline);
  else drawVectorRoofline(part("roofline"), run.roofline);
  await update({});
  for (const name of ["timeline", "cores"]) {
    part(name).on("plotly_relayout", zoom);
    part(name).on("plotly_doubleclick", () => update({ range: [0, END_US] }));
  }
  part("timeline").on("plotly_click", (event) => choose(event.points[0].customdata));
  part("cores").on("plotly_click", (event) => update({ block: Math.abs(Math.round(event.points[0].y)) }));
}

const sections = [...document.querySelectorAll(".run")];
Promise.all(sections.map((section, number) => showRun(section, DATA.runs[number]))).then(() => {
  document.body.dataset.ready = "true";
});
