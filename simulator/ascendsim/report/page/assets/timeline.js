// However long the trace, a lane draws about one shape for each pixel of its width.
const LANE_PX = 26;
const BAR_PX = 20;
const AXIS_PX = 24;
const OWN_BAR_PX = 3; // A stretch this wide gets a bar of its own.
const CAPTION_PX = 44;
const LETTER_PX = 6.2;
const FEWEST_LETTERS = 12; // Of a caption that is cut short.
const MOST_HIDDEN = 3;
const TICK_PX = 90;
const MOST_OVERVIEW_ROWS = 256;
// Every chart of time on the page has this margin, so that their axes line up.
const LEFT_PX = 54 + 9 * Math.max(4, ...DATA.runs.flatMap((run) => run.lanes.map((lane) => lane.label.length)));

function plotWidth(chart) {
  return Math.max(50, Math.floor(chart.getBoundingClientRect().width) - LEFT_PX);
}

function pixelAt(timeUs, [from, to], width) {
  return Math.min(width, Math.max(0, ((timeUs - from) / (to - from)) * width));
}

function box(left, right) {
  return `M${left.toFixed(1)} 0H${right.toFixed(1)}V${BAR_PX}H${left.toFixed(1)}z`;
}

// Columns that rise from `base` as far as `reach`, each by its share.
function skyline(shares, base, reach) {
  let path = "";
  shares.forEach((share, column) => {
    if (share > 0) path += `M${column} ${base}h1v${(reach * Math.max(share, 0.03)).toFixed(2)}h-1z`;
  });
  return path;
}

function caption(kind, left, right) {
  const letters = Math.floor((right - left - 6) / LETTER_PX);
  let text = captionOf(kind);
  if (text.length > letters && kind.waits) text = kind.text;
  if (text.length > letters) text = letters < FEWEST_LETTERS ? "" : `${text.slice(0, letters - 1)}…`;
  return svg("text", { class: kind.busy ? "caption on-colour" : "caption", x: left + 4, y: 14 }, text);
}

function laneShapes(view, lane, range, width) {
  const { run } = view;
  const layers = {};
  for (const name of ["wait", "busy", "chosen"]) layers[name] = { bars: "", shares: new Float32Array(width) };
  const captions = [];
  eachVisible(run, view.block, lane, range, width, (index, left, right) => {
    const kind = kindAt(run, index);
    if (!kind.busy && !kind.waits) return;
    let layer = kind.busy ? layers.busy : layers.wait;
    if (kind.line === view.line) layer = layers.chosen;
    if (right - left < OWN_BAR_PX) addToColumns(layer.shares, left, right);
    else layer.bars += box(left, right - 0.3);
    if (right - left > CAPTION_PX && layer !== layers.chosen) captions.push(caption(kind, left, right));
  });
  const { wait, busy, chosen } = layers;
  return [
    svg("rect", { class: "track", width, height: BAR_PX }),
    svg("path", { class: "wait", d: wait.bars + skyline(wait.shares, 0, BAR_PX) }),
    svg("path", { class: "busy", fill: run.lanes[lane].colour, d: busy.bars + skyline(busy.shares, BAR_PX, -BAR_PX) }),
    svg("path", { class: "chosen", d: chosen.bars + skyline(chosen.shares, BAR_PX, -BAR_PX) }),
    ...captions,
  ];
}

// While a core waits for all the others, none of its pipes gets work: the wait spans its lanes.
function meetings(view, range, width) {
  const { run } = view;
  const shapes = [];
  run.lanes.forEach(({ seat }, lane) => {
    if (![...view.totals[lane].kinds.keys()].some((kind) => kind.isMeeting)) return;
    const y = LANE_PX * run.lanes.findIndex((other) => other.seat === seat);
    const height = LANE_PX * (run.lanes.filter((other) => other.seat === seat).length - 1) + BAR_PX;
    eachVisible(run, view.block, lane, range, width, (index, left, right) => {
      const kind = kindAt(run, index);
      if (!kind.isMeeting || right - left < OWN_BAR_PX) return;
      shapes.push(svg("rect", { class: "meeting", x: left, y, width: right - left, height }));
      if (right - left < 2 * LETTER_PX) return;
      const turn = right - left < LETTER_PX * (kind.text.length + 1) ? -90 : 0;
      const transform = `translate(${(left + right) / 2} ${y + height / 2}) rotate(${turn})`;
      shapes.push(svg("text", { class: "meeting-name", transform, y: 4, "text-anchor": "middle" }, kind.text));
    });
  });
  return shapes;
}

function timeAxis(run, range, width, bottom) {
  const [from, to] = range;
  const leastStep = ((to - from) * TICK_PX) / width;
  const decade = 10 ** Math.floor(Math.log10(leastStep));
  const step = [1, 2, 5, 10, 20].map((factor) => factor * decade).find((size) => size >= leastStep);
  const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  const showsEnd = from < run.durationUs && run.durationUs <= to;
  const endPx = showsEnd ? pixelAt(run.durationUs, range, width) : Infinity;
  const shapes = [];
  for (let number = Math.ceil(from / step); number * step <= to; number++) {
    const x = pixelAt(number * step, range, width);
    if (x > width - 24 || (x > endPx - 100 && x < endPx + 30)) continue;
    shapes.push(svg("path", { class: "divider", d: `M${x} ${bottom - 2}v5` }));
    shapes.push(svg("text", { x, y: bottom + 16, "text-anchor": "middle" }, `${(number * step).toFixed(digits)} µs`));
  }
  if (showsEnd) {
    const place = { class: "end lane-name", x: endPx, y: bottom + 16, "text-anchor": "end" };
    shapes.push(svg("path", { class: "outline", d: `M${endPx - 1} 0V${bottom + 3}` }));
    shapes.push(svg("text", place, `${run.durationUs.toFixed(2)} µs`));
  }
  return shapes;
}

function launchBand(run, range, width, bottom) {
  const launchUs = run.launchCycles / run.mhz;
  const right = pixelAt(launchUs, range, width);
  const shapes = [svg("rect", { class: "launch", width: right, height: bottom - LANE_PX + BAR_PX })];
  const text = right > 110 ? `launch, ${launchUs.toFixed(2)} µs` : "launch";
  if (right > CAPTION_PX) shapes.push(svg("text", { x: right / 2, y: bottom / 2, "text-anchor": "middle" }, text));
  return shapes;
}

// A block of a later wave has no core until an earlier one ends.
function waveBand(view, range, width, bottom) {
  const { run } = view;
  const [start] = run.spans[view.block];
  const left = pixelAt(run.launchCycles / run.mhz, range, width);
  const right = pixelAt((run.launchCycles + start) / run.mhz, range, width);
  if (right - left < 1) return [];
  const shapes = [svg("rect", { class: "earlier-waves", x: left, width: right - left, height: bottom - LANE_PX + BAR_PX })];
  const text = `waits for a free core, ${(start / run.mhz).toFixed(2)} µs`;
  const place = { class: "earlier-waves-name", x: (left + right) / 2, y: bottom / 2, "text-anchor": "middle" };
  if (right - left > LETTER_PX * text.length) shapes.push(svg("text", place, text));
  else if (right - left > CAPTION_PX) shapes.push(svg("text", place, "no core"));
  return shapes;
}

function drawTimeline(chart, view, range) {
  const { run } = view;
  const width = plotWidth(chart);
  const bottom = LANE_PX * run.lanes.length;
  const plot = svg("g", { class: "plot", transform: `translate(${LEFT_PX} 0)` });
  run.lanes.forEach(({ label, seat }, lane) => {
    const share = percent(view.totals[lane].busy / blockCycles(run, view.block));
    const group = svg("g", { class: "lane", "data-lane": label, transform: `translate(0 ${lane * LANE_PX})` }, [
      svg("text", { class: "lane-name", x: -LEFT_PX, y: 14 }, label),
      svg("text", { class: "share", x: -8, y: 14, "text-anchor": "end" }, share),
      ...laneShapes(view, lane, range, width),
    ]);
    if (lane > 0 && run.lanes[lane - 1].seat !== seat) {
      group.append(svg("path", { class: "divider", d: `M${-LEFT_PX} -3H${width}` }));
    }
    plot.append(group);
  });
  plot.append(...waveBand(view, range, width, bottom));
  plot.append(...meetings(view, range, width), ...launchBand(run, range, width, bottom), ...timeAxis(run, range, width, bottom));
  plot.append(svg("rect", { class: "outline hovered" }), svg("rect", { class: "selection", height: bottom }));
  chart.setAttribute("height", bottom + AXIS_PX);
  chart.replaceChildren(plot);
}

function titleOf(kind) {
  return kind.state === "working" && kind.subject ? `${kind.text} to ${kind.subject}` : captionOf(kind);
}

// An instruction's own length, of which an earlier one that overlaps it may hide a part.
function lengthText(run, index) {
  const cycles = run.lengths[index] + run.overlaps[index];
  const { bytes } = kindAt(run, index);
  return `${(cycles / run.mhz).toFixed(3)} µs, ${whole(cycles)} cycles${bytes ? `, ${whole(bytes)} bytes` : ""}`;
}

function stretchTip(run, index) {
  const kind = kindAt(run, index);
  const lines = [titleOf(kind), lengthText(run, index)];
  if (run.overlaps[index] >= 1) lines.push(`The first ${whole(run.overlaps[index])} cycles overlap earlier instructions.`);
  if (kind.line >= 0) lines.push(run.lines[kind.line].join("  "));
  // A copy that lands together with the one before it has no bar of its own.
  for (let next = index + 1; next <= index + MOST_HIDDEN && run.lengths[next] === 0 && run.overlaps[next] > 0; next++) {
    lines.push(`Behind it: ${titleOf(kindAt(run, next))}, ${lengthText(run, next)}`);
  }
  return lines;
}

// Every core that has the chosen pipe, one row each; or, if they are very many, several in a row.
function drawOverview(canvas, marks, view, range) {
  const { run } = view;
  const width = plotWidth(marks);
  const lanes = run.lanes.map((_, lane) => lane).filter((lane) => run.lanes[lane].pipe === view.pipe);
  const cores = run.blocks * lanes.length;
  const rows = Math.min(cores, MOST_OVERVIEW_ROWS);
  const shares = Array.from({ length: rows }, () => new Float32Array(width));
  const members = new Array(rows).fill(0);
  for (let core = 0; core < cores; core++) {
    const row = Math.floor((core * rows) / cores);
    members[row] += 1;
    eachVisible(run, Math.floor(core / lanes.length), lanes[core % lanes.length], range, width, (index, left, right) => {
      if (kindAt(run, index).busy) addToColumns(shares[row], left, right);
    });
  }
  const rgb = run.lanes[lanes[0]].colour.match(/\w\w/g).map((digits) => parseInt(digits, 16));
  const image = new ImageData(width, rows);
  shares.forEach((own, row) => {
    own.forEach((share, column) => image.data.set([...rgb, (255 * share) / members[row]], 4 * (row * width + column)));
  });
  const height = rows * Math.max(1, Math.min(14, Math.floor(140 / rows)));
  Object.assign(canvas, { width, height: rows });
  Object.assign(canvas.style, { marginLeft: `${LEFT_PX}px`, width: `${width}px`, height: `${height}px` });
  canvas.getContext("2d").putImageData(image, 0, 0);

  const blockPx = height / run.blocks;
  const slowest = { class: "slowest", x: LEFT_PX - 4, y: (run.slowest + 0.5) * blockPx + 4, "text-anchor": "end" };
  const chosen = { class: "outline", x: LEFT_PX, y: view.block * blockPx, width: width - 1, height: blockPx };
  marks.replaceChildren(svg("text", slowest, "slowest ▸"), svg("rect", chosen));
}
