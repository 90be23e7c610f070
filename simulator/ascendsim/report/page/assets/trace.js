// The stretches of one run, as lanes.py packed them. Times here are µs from the dispatch.

async function unpacked(text, Type) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let place = 0; place < letters.length; place++) bytes[place] = letters.charCodeAt(place);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(stream).arrayBuffer());
}

async function readRun(packed) {
  const run = { ...packed, blocks: packed.spans.length };
  run.kindOf = await unpacked(packed.kindOf, Uint32Array);
  for (const name of ["lengths", "overlaps", "memoryWaits"]) {
    run[name] = await unpacked(packed[name], Float32Array);
  }
  for (const kind of run.kinds) {
    kind.busy = kind.state === "working" || kind.state === "issuing";
    kind.waits = kind.state === "waiting" || kind.state === "queue_full";
  }
  const counts = await unpacked(packed.counts, Uint32Array);
  run.firsts = new Uint32Array(counts.length + 1);
  run.ends = new Float64Array(run.lengths.length);
  counts.forEach((count, number) => {
    const first = run.firsts[number];
    run.firsts[number + 1] = first + count;
    let cycles = run.launchCycles + run.spans[Math.floor(number / run.lanes.length)][0];
    for (let index = first; index < first + count; index++) {
      cycles += run.lengths[index];
      run.ends[index] = cycles / run.mhz;
    }
  });
  return run;
}

// The first stretch of a lane, and the one after its last.
function stretchesOf(run, block, lane) {
  const number = block * run.lanes.length + lane;
  return [run.firsts[number], run.firsts[number + 1]];
}

function kindAt(run, index) {
  return run.kinds[run.kindOf[index]];
}

function startOf(run, index) {
  return run.ends[index] - run.lengths[index] / run.mhz;
}

function blockCycles(run, block) {
  const [start, end] = run.spans[block];
  return Math.max(1, end - start);
}

function firstEndingAfter(run, [low, high], timeUs) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (run.ends[middle] > timeUs) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Calls `visit` with each stretch that the window shows, and its edges on a scale of `columns`.
function eachVisible(run, block, lane, [from, to], columns, visit) {
  const own = stretchesOf(run, block, lane);
  const scale = columns / (to - from);
  for (let index = firstEndingAfter(run, own, from); index < own[1]; index++) {
    const left = Math.max(0, (startOf(run, index) - from) * scale);
    if (left >= columns) break;
    visit(index, left, Math.min(columns, (run.ends[index] - from) * scale));
  }
}

function addToColumns(shares, left, right) {
  for (let column = Math.floor(left); column < right; column++) {
    shares[column] += Math.min(right, column + 1) - Math.max(left, column);
  }
}

// A lane's cycles: in all, and for each kind of stretch.
function totalsOf(run, block, lane) {
  const totals = { busy: 0, memoryWait: 0, kinds: new Map() };
  const [first, end] = stretchesOf(run, block, lane);
  for (let index = first; index < end; index++) {
    const kind = kindAt(run, index);
    if (!totals.kinds.has(kind)) totals.kinds.set(kind, { cycles: 0, count: 0 });
    const total = totals.kinds.get(kind);
    total.cycles += run.lengths[index];
    total.count += 1;
    if (kind.busy) totals.busy += run.lengths[index];
    totals.memoryWait += run.memoryWaits[index];
  }
  return totals;
}

function captionOf(kind) {
  if (kind.state === "finished") return "has finished";
  return kind.busy ? kind.text : `waits for ${kind.text}`;
}
