// Joins the parts of the page. All timelines show one window of time.
const END_US = Math.max(1e-3, ...DATA.runs.map((run) => run.durationUs));
const NARROWEST_US = END_US * 1e-7;
const DRAG_PX = 4;
const views = [];
let range = [0, END_US];

function part(view, name) {
  return document.querySelector(`[data-run="${view.number}"] .${name}`);
}

function drawCharts(view) {
  drawTimeline(part(view, "timeline"), view, range);
  drawOverview(part(view, "cores"), part(view, "marks"), view, range);
}

function zoomTo(from, to) {
  const length = Math.min(END_US, Math.max(NARROWEST_US, to - from));
  const start = Math.min(END_US - length, Math.max(0, from));
  range = [start, start + length];
  views.forEach(drawCharts);
}

// Moves each edge of the window by a share of its length.
function shiftEdges(leftShare, rightShare) {
  const [from, to] = range;
  zoomTo(from + leftShare * (to - from), to + rightShare * (to - from));
}

function markLine(view) {
  for (const row of part(view, "lines").querySelectorAll("[data-line]")) {
    row.classList.toggle("chosen", Number(row.dataset.line) === view.line);
  }
  const shown = view.line ?? part(view, "hot [data-line]")?.dataset.line;
  const row = part(view, `source [data-line="${shown}"]`);
  if (row) part(view, "source").scrollTop = row.offsetTop - 150;
  const picked = part(view, "picked");
  picked.hidden = view.line === null;
  if (view.line === null) return;
  const [location, text] = view.run.lines[view.line];
  picked.replaceChildren(`In black: ${location} `, html("code", {}, text));
}

function chooseLine(view, line) {
  view.line = line < 0 || line === view.line ? null : line;
  markLine(view);
  drawTimeline(part(view, "timeline"), view, range);
}

function chooseBlock(view, block) {
  view.block = block;
  view.totals = view.run.lanes.map((_, lane) => totalsOf(view.run, block, lane));
  part(view, "core").value = block;
  drawCharts(view);
  drawPipeTime(part(view, "pipe-time"), view);
  drawLines(part(view, "lines"), view);
  markLine(view);
}

// The time, the lane and the stretch under the pointer.
function pointedAt(view, event) {
  const chart = part(view, "timeline");
  const { left, top } = chart.getBoundingClientRect();
  const x = event.clientX - left - LEFT_PX;
  const timeUs = range[0] + (x / plotWidth(chart)) * (range[1] - range[0]);
  const lane = Math.floor((event.clientY - top) / LANE_PX);
  const found = { x, timeUs, lane, index: -1 };
  if (x < 0 || !view.run.lanes[lane]) return found;
  const own = stretchesOf(view.run, view.block, lane);
  const index = firstEndingAfter(view.run, own, timeUs);
  if (index < own[1] && startOf(view.run, index) <= timeUs + NARROWEST_US) found.index = index;
  return found;
}

function hover(view, event) {
  const { run } = view;
  const { x, timeUs, lane, index } = pointedAt(view, event);
  const outline = part(view, "hovered");
  const launchUs = run.launchCycles / run.mhz;
  outline.setAttribute("width", 0);
  if (index >= 0) {
    const width = plotWidth(part(view, "timeline"));
    const left = pixelAt(startOf(run, index) - run.overlaps[index] / run.mhz, range, width);
    const right = pixelAt(run.ends[index], range, width);
    filled(outline, { x: left, y: lane * LANE_PX, width: Math.max(1, right - left), height: BAR_PX }, []);
    showTip(event, stretchTip(run, index));
  } else if (x < 0 && run.lanes[lane]) {
    showTip(event, [run.lanes[lane].label, run.lanes[lane].purpose, `The figure is how busy it is on this ${run.noun}.`]);
  } else if (x >= 0 && timeUs < launchUs) {
    showTip(event, ["the launch", `${launchUs.toFixed(3)} µs`, "What it costs to start a kernel. No core runs yet."]);
  } else {
    hideTip();
  }
}

function connectTimeline(view) {
  const chart = part(view, "timeline");
  let pressed = null;
  chart.onpointerdown = (event) => {
    pressed = pointedAt(view, event);
    chart.setPointerCapture(event.pointerId);
  };
  chart.onpointermove = (event) => {
    if (!pressed) return hover(view, event);
    const { x } = pointedAt(view, event);
    hideTip();
    filled(part(view, "selection"), { x: Math.min(x, pressed.x), width: Math.abs(x - pressed.x) }, []);
  };
  chart.onpointerup = (event) => {
    if (!pressed) return;
    const released = pointedAt(view, event);
    const times = [pressed.timeUs, released.timeUs];
    if (Math.abs(released.x - pressed.x) > DRAG_PX) {
      zoomTo(Math.max(range[0], Math.min(...times)), Math.min(range[1], Math.max(...times)));
    } else {
      chooseLine(view, released.index < 0 ? -1 : kindAt(view.run, released.index).line);
    }
    pressed = null;
  };
  chart.onpointercancel = () => (pressed = null);
  chart.onpointerleave = () => {
    hideTip();
    part(view, "hovered").setAttribute("width", 0);
  };
  chart.ondblclick = () => zoomTo(0, END_US);
}

function connectOverview(view) {
  const { run } = view;
  const canvas = part(view, "cores");
  const blockAt = (event) => {
    const block = Math.floor((event.offsetY / canvas.clientHeight) * run.blocks);
    return Math.max(0, Math.min(run.blocks - 1, block));
  };
  canvas.onclick = (event) => chooseBlock(view, blockAt(event));
  canvas.onpointerleave = hideTip;
  canvas.onpointermove = (event) => showTip(event, [blockOption(run, blockAt(event))]);
}

function blockOption(run, block) {
  const endUs = (run.launchCycles + run.spans[block][1]) / run.mhz;
  return `${blockName(run, block)}: ends at ${endUs.toFixed(2)} µs`;
}

function connectControls(view) {
  const { run } = view;
  const blocks = run.spans.map((_, block) => html("option", { value: block }, blockOption(run, block)));
  filled(part(view, "core"), {}, blocks).onchange = (event) => chooseBlock(view, Number(event.target.value));
  const pipes = part(view, "pipe");
  for (const pipe of new Set(run.lanes.map((lane) => lane.pipe))) pipes.add(new Option(pipe, pipe));
  pipes.value = view.pipe;
  pipes.onchange = () => {
    view.pipe = pipes.value;
    drawCharts(view);
  };
  part(view, "zoom-in").onclick = () => shiftEdges(0.25, -0.25);
  part(view, "zoom-out").onclick = () => shiftEdges(-0.5, 0.5);
  part(view, "earlier").onclick = () => shiftEdges(-0.5, -0.5);
  part(view, "later").onclick = () => shiftEdges(0.5, 0.5);
  part(view, "reset").onclick = () => zoomTo(0, END_US);
  part(view, "lines").onclick = (event) => {
    const row = event.target.closest("[data-line]");
    if (row) chooseLine(view, Number(row.dataset.line));
  };
}

Promise.all(DATA.runs.map(readRun)).then((runs) => {
  runs.forEach((run, number) => {
    const { pipe } = run.lanes.find((lane) => lane.computes) ?? run.lanes[0];
    const view = { run, number, pipe, line: null };
    views.push(view);
    connectControls(view);
    chooseBlock(view, run.slowest);
    connectTimeline(view);
    connectOverview(view);
  });
  new ResizeObserver(() => views.forEach(drawCharts)).observe(document.querySelector("header"));
  document.body.dataset.ready = "true";
});
