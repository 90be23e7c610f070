// The tables that follow the chosen core.
const SMALLEST_SHOWN_SHARE = 0.005;
const MOST_REASONS = 4;
const MOST_HOT_LINES = 10;

function blockName(run, block) {
  return `${run.noun} ${block}${block === run.slowest && run.blocks > 1 ? ", the slowest" : ""}`;
}

function tableTitle({ run, block }) {
  const cycles = blockCycles(run, block);
  const time = `runs for ${whole(cycles)} cycles, or ${(cycles / run.mhz).toFixed(2)} µs`;
  return html("div", { class: "title" }, `On ${blockName(run, block)} `, html("span", { class: "note" }, time));
}

function meter(parts) {
  const bars = parts.map(([share, style]) => html("span", { style: `width:${100 * share}%;${style}` }));
  return html("span", { class: "meter" }, bars);
}

function reason(className, share, text) {
  return html("div", { class: `reason ${className}` }, html("span", { class: "figure" }, percent(share)), html("span", {}, text));
}

function idleReasons(totals, cycles) {
  const shares = new Map();
  for (const [kind, total] of totals.kinds) {
    if (!kind.busy) shares.set(captionOf(kind), (shares.get(captionOf(kind)) ?? 0) + total.cycles / cycles);
  }
  const ranked = [...shares].sort((one, other) => other[1] - one[1]);
  const shown = ranked.filter(([, share]) => share >= SMALLEST_SHOWN_SHARE).slice(0, MOST_REASONS);
  const rest = ranked.slice(shown.length).reduce((sum, [, share]) => sum + share, 0);
  if (rest >= SMALLEST_SHOWN_SHARE) shown.push(["other waits", rest]);
  return shown.map(([text, share]) => reason("idle", share, `idle: ${text}`));
}

function pipeRow({ label, colour }, totals, cycles) {
  const busy = totals.busy / cycles;
  const memory = totals.memoryWait / cycles;
  let text = "busy";
  if (memory >= SMALLEST_SHOWN_SHARE) {
    text += `: ${percent(busy - memory)} moving bytes, and ${percent(memory)} waiting for memory to answer`;
  }
  const bar = meter([[busy - memory, `background:${colour}`], [memory, `background:${colour};opacity:0.45`]]);
  const reasons = html("div", {}, reason("busy", busy, text), idleReasons(totals, cycles));
  return html("div", { class: "pipe-row", "data-lane": label }, html("div", {}, html("b", {}, label), bar), reasons);
}

function drawPipeTime(element, view) {
  const cycles = blockCycles(view.run, view.block);
  const rows = view.run.lanes.map((lane, number) => pipeRow(lane, view.totals[number], cycles));
  element.replaceChildren(tableTitle(view), ...rows);
}

// One for each line and lane, with its cycles of work and of waiting.
function lineTotals({ run, totals }) {
  const found = new Map();
  totals.forEach(({ kinds }, lane) => {
    for (const [kind, { cycles, count }] of kinds) {
      if (kind.line < 0) continue;
      const key = `${kind.line} ${lane}`;
      if (!found.has(key)) found.set(key, { line: kind.line, pipe: run.lanes[lane].label, busy: 0, waiting: 0, calls: 0 });
      const total = found.get(key);
      total[kind.busy ? "busy" : "waiting"] += cycles;
      if (kind.busy) total.calls += count;
    }
  });
  return [...found.values()];
}

function tableOf(headings, figures, rows) {
  const cell = (tag) => (content, column) => html(tag, column < figures ? { class: "figure" } : {}, content);
  const body = rows.map(([line, cells]) => html("tr", line < 0 ? {} : { "data-line": line }, cells.map(cell("td"))));
  return html("table", {}, html("thead", {}, html("tr", {}, headings.map(cell("th")))), html("tbody", {}, body));
}

function hotLines({ run }, totals) {
  const hottest = totals.filter(({ calls }) => calls).sort((one, other) => other.busy - one.busy);
  const rows = hottest.slice(0, MOST_HOT_LINES).map(({ line, pipe, busy, calls }) => {
    const [location, text] = run.lines[line];
    const source = [html("span", { class: "note" }, `${location} `), html("code", {}, text)];
    return [line, [whole(busy), whole(calls), whole(busy / calls), pipe, source]];
  });
  const headings = [`busy cycles on this ${run.noun}`, `calls on this ${run.noun}`, "busy cycles per call", "pipe", "line"];
  return html("div", { class: "hot scrolls" }, tableOf(headings, 3, rows));
}

function listing({ run }, totals) {
  const byLine = run.lines.map(() => ({ busy: 0, waiting: 0 }));
  for (const { line, busy, waiting } of totals) {
    byLine[line].busy += busy;
    byLine[line].waiting += waiting;
  }
  const rows = run.listing.map(([location, text, line]) => {
    const figures = [byLine[line]?.busy, byLine[line]?.waiting].map((cycles) => (cycles ? whole(cycles) : ""));
    return [line, [...figures, location, text]];
  });
  return html("div", { class: "source" }, tableOf(["busy", "waiting", "line", "source"], 2, rows));
}

function drawLines(element, view) {
  const totals = lineTotals(view);
  const title = html("div", { class: "title" }, "Source ", html("span", { class: "note" }, `with cycles summed over the pipes of this ${view.run.noun}`));
  element.replaceChildren(tableTitle(view), hotLines(view, totals), title, listing(view, totals));
}
