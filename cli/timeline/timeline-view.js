// Draws the visible lanes: each call, or their overviews if there are more than MAX_DRAWN_CALLS.

const CATEGORIES = [
  ["send", "#2f7ed8"], ["receive", "#1b9e77"], ["wait", "#e69f00"], ["collective", "#8e6bc4"],
  ["other", "#98a2b3"],
];
const TEXT_COLOUR = "#1c2330", MUTED_COLOUR = "#5b6577", GRID_COLOUR = "#e6e9ef";
const ERROR_COLOUR = "#c62828";
const GUTTER_WIDTH = 132, AXIS_HEIGHT = 26, MIN_BAR_WIDTH = 3, MIN_SPAN = 100;
const MAX_DRAWN_CALLS = 150000;
// Arrows may cover this fraction of the canvas. An arrow's head counts as ARROW_HEAD_AREA pixels.
const MAX_ARROW_COVERAGE = 0.05, ARROW_HEAD_AREA = 25;

const canvas = getElement("canvas"), scroller = getElement("scroller");
const context = canvas.getContext("2d");
const view = {
  start: 0, end: job.length, width: 0, height: 0, laneHeight: 0,
  selected: null, focus: null, cycle: [],
  detailed: false, arrows: 0, omittedArrows: 0, isComplete: false,
};

const getScale = () => (view.width - GUTTER_WIDTH) / (view.end - view.start);
const getTimeX = time => GUTTER_WIDTH + (time - view.start) * getScale();
const getTimeAt = x => view.start + (x - GUTTER_WIDTH) / getScale();
const getLaneY = lane => AXIS_HEIGHT + (lane.row + 0.5) * view.laneHeight - scroller.scrollTop;
const getRowAt = y => Math.floor((y - AXIS_HEIGHT + scroller.scrollTop) / view.laneHeight);
const getBarHeight = () => Math.min(26, view.laneHeight - 8);

function formatTime(time, precision = time / 100) {
  if (!time)
    return "0";
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]].find(
    ([, size]) => time >= size || size === 1);
  const digits = Math.ceil(Math.log10(size / Math.max(precision, 1)) - 1e-9);
  return `${(time / size).toFixed(Math.max(0, digits))} ${unit}`;
}

function drawText(text, x, y, colour, weight = "") {
  context.font = `${weight} 12px system-ui, sans-serif`;
  context.fillStyle = colour;
  context.fillText(text, x, y);
}

function computeTicks() {
  const minStep = 130 / getScale(), power = 10 ** Math.floor(Math.log10(minStep));
  const step = [1, 2, 5, 10].map(factor => factor * power).find(step => step >= minStep);
  const times = [];
  for (let i = Math.max(0, Math.ceil(view.start / step)); i * step <= view.end; i++)
    times.push(i * step);
  return times.map(time => ({x: Math.round(getTimeX(time)), text: formatTime(time, step)}));
}

// Clamps the bar, because coordinates far outside the canvas lose precision.
function getBarExtent(item) {
  const left = Math.max(getTimeX(item.start), -10);
  const right = Math.min(getTimeX(item.end), view.width + 10);
  return {left, width: right < -10 ? 0 : Math.max(right - left, MIN_BAR_WIDTH)};
}

function drawSlices(lane, slices) {
  const top = getLaneY(lane) - getBarHeight() / 2, height = getBarHeight();
  let previousRight = -Infinity;

  for (const slice of slices) {
    const left = Math.max(Math.floor(getTimeX(slice.start)), previousRight, 0);
    const right = Math.min(Math.ceil(getTimeX(slice.end)), view.width);
    if (right <= left)
      continue;
    context.globalAlpha = 0.35 + 0.65 * slice.mpiFraction;
    context.fillStyle = CATEGORIES[slice.category][1];
    context.fillRect(left, top, right - left, height);
    previousRight = right;
  }
  context.globalAlpha = 1;
}

function drawLabel(call, left, right) {
  const {name, file, line} = call.sourceLocation;
  const labels = [name, name.replace("MPI_", "")];
  if (file)
    labels.unshift(`${name}  ${file.split("/").pop()}:${line}`);
  context.font = "12px system-ui, sans-serif";
  const label = labels.find(text => context.measureText(text).width + 10 < right - left);
  if (label)
    drawText(label, left + 5, getLaneY(call.lane), "#fff");
}

// Returns, for each pixel column, the index of the category that covers most of it, or -1.
function computeColumnCategories(calls) {
  const coverage = CATEGORIES.map(() => new Float32Array(view.width));
  const addCoverage = (category, left, right, weight) => {
    for (let x = Math.max(0, Math.floor(left)); x < Math.min(right, view.width); x++)
      coverage[category][x] += weight * (Math.min(right, x + 1) - Math.max(left, x));
  };

  for (const {start, end, sourceLocation: {category}} of calls) {
    const left = getTimeX(start);
    addCoverage(category, left, getTimeX(end), 1);
    // A short call is widened, but with a weight that wins only columns that have no call.
    addCoverage(category, left, left + MIN_BAR_WIDTH, 1e-9);
  }
  return Array.from(coverage[0], (_, x) => coverage.reduce(
    (best, columns, category) => columns[x] > (coverage[best]?.[x] ?? 0) ? category : best, -1));
}

function drawCalls(lane, calls) {
  const top = getLaneY(lane) - getBarHeight() / 2, height = getBarHeight();
  const categories = computeColumnCategories(calls);

  for (let left = 0, right = 1; left < view.width; right++) {
    if (categories[right] === categories[left])
      continue;
    if (categories[left] >= 0) {
      context.fillStyle = CATEGORIES[categories[left]][1];
      context.fillRect(left, top, right - left, height);
    }
    left = right;
  }
  for (const call of calls) {
    const {left, width} = getBarExtent(call);
    if (width > 4 * MIN_BAR_WIDTH)
      context.clearRect(Math.ceil(left + width) - 1, top, 1, height);
    if (width > 30)
      drawLabel(call, Math.max(left, GUTTER_WIDTH), Math.min(left + width, view.width));
  }
}

function drawArrow(fromX, fromY, toX, toY) {
  const angle = Math.atan2(toY - fromY, toX - fromX), size = 5 + 2 * context.lineWidth;
  const clampX = x => Math.max(-50, Math.min(x, view.width + 50));
  const clipPoint = (x, y) =>
    clampX(x) === x ? [x, y] : [clampX(x), fromY + (clampX(x) - fromX) * Math.tan(angle)];

  context.beginPath();
  context.moveTo(...clipPoint(fromX, fromY));
  context.lineTo(...clipPoint(toX, toY));
  context.stroke();
  context.beginPath();
  context.moveTo(toX, toY);
  for (const offset of [-0.4, 0.4])
    context.lineTo(toX - size * Math.cos(angle + offset), toY - size * Math.sin(angle + offset));
  context.fill();
}

function setStroke(colour, width) {
  context.strokeStyle = context.fillStyle = colour;
  context.lineWidth = width;
}

function drawMessage(call, {direction, peerLane, latency}) {
  const [from, to, start] = direction === SEND ? [call.lane, peerLane, call.start]
                                               : [peerLane, call.lane, call.end - latency];
  const offsetY = Math.sign(to.row - from.row) * getBarHeight() / 2;
  drawArrow(getTimeX(start), getLaneY(from) + offsetY,
            getTimeX(start + latency), getLaneY(to) - offsetY);
}

// Returns a number from 0 to 1 that depends only on the message, so that panning does not flicker.
function hashMessage(call, {peer, tag}) {
  const hash = Math.imul(call.number + 7919 * call.lane.row + 104729 * peer + 31 * tag, 0x9e3779b1);
  return (Math.imul(hash ^ hash >>> 15, 0x85ebca6b) >>> 0) / 2 ** 32;
}

// Both calls list a message. It is drawn for the send only if the receive is not visible. If the
// arrows would exceed MAX_ARROW_COVERAGE, a uniform sample of them is drawn.
function drawMessages(lanes, calls) {
  const visible = new Set(lanes), arrows = [];
  let area = 0;

  for (const call of calls) {
    for (const message of call.messages) {
      if (!message.peerLane || (message.direction === SEND && visible.has(message.peerLane) &&
                                call.start + message.latency <= view.end))
        continue;
      arrows.push([call, message]);
      area += ARROW_HEAD_AREA + Math.min(view.width, Math.hypot(
        message.latency * getScale(), (message.peerLane.row - call.lane.row) * view.laneHeight));
    }
  }
  const fraction = MAX_ARROW_COVERAGE * view.width * view.height / area;
  const sample = arrows.filter(arrow => hashMessage(...arrow) < fraction);

  setStroke(arrows.length > 200 ? `${TEXT_COLOUR}77` : `${TEXT_COLOUR}aa`, 1);
  sample.forEach(arrow => drawMessage(...arrow));
  view.arrows = sample.length;
  view.omittedArrows = arrows.length - sample.length;
}

function drawBorder(call, margin = 1) {
  const {left, width} = getBarExtent(call);
  context.strokeRect(left - margin, getLaneY(call.lane) - getBarHeight() / 2 - margin,
                     width + 2 * margin - 1, getBarHeight() + 2 * margin);
}

function drawBadge(text, x, y) {
  context.font = "600 12px system-ui, sans-serif";
  const width = context.measureText(text).width + 12;
  context.fillStyle = ERROR_COLOUR;
  context.fillRect(x, y - 10, width, 20);
  drawText(text, x + 6, y, "#fff", "600");
}

function drawFailure() {
  view.cycle.forEach((call, i) => {
    const next = view.cycle[(i + 1) % view.cycle.length];
    const overlapLeft = Math.max(GUTTER_WIDTH, getTimeX(Math.max(call.start, next.start)));
    const overlapRight = Math.min(view.width, getTimeX(Math.min(call.end, next.end)));
    const fraction = 0.5 + 0.4 * (i + 1) / view.cycle.length;
    const x = overlapLeft + (overlapRight - overlapLeft) * fraction;
    const offsetY = Math.sign(next.lane.row - call.lane.row) * getBarHeight() / 2;

    setStroke(ERROR_COLOUR, 2);
    drawBorder(call);
    if (overlapLeft < overlapRight)
      drawArrow(x, getLaneY(call.lane) + offsetY, x, getLaneY(next.lane) - offsetY);
    drawBadge(`waits for ${next.lane.rank}`, getTimeX(call.end) + 6, getLaneY(call.lane));
  });
  if (view.focus && !view.cycle.length)
    drawBadge(`✕ ${job.verdict}`, getTimeX(view.focus.end) + 8, getLaneY(view.focus.lane));
}

// The border of a selected call lies outside the red one that a call in the cycle has.
function drawSelection(call) {
  const isInCycle = view.cycle.some(({lane, number}) => lane === call.lane && number === call.number);

  setStroke(TEXT_COLOUR, isInCycle ? 3 : 2);
  drawBorder(call, isInCycle ? 4 : 1);
  setStroke(TEXT_COLOUR, 2);
  call.messages.filter(message => message.peerLane).forEach(message => drawMessage(call, message));
}

function drawMargins(lanes, ticks) {
  context.fillStyle = "#f8f9fb";
  context.fillRect(0, 0, GUTTER_WIDTH, view.height);
  for (const lane of lanes) {
    const colour = job.culprits.includes(lane.rank) ? ERROR_COLOUR : TEXT_COLOUR;
    if (lane.thread) {
      drawText(`thread ${lane.thread}`, 28, getLaneY(lane), MUTED_COLOUR);
      continue;
    }
    const twoLines = view.laneHeight >= 34 && lane.exitStatus;
    drawText(`rank ${lane.rank}`, 16, getLaneY(lane) - (twoLines ? 7 : 0), colour, "600");
    if (twoLines)
      drawText(lane.exitStatus.split(" from ")[0], 16, getLaneY(lane) + 8, MUTED_COLOUR);
  }
  context.fillStyle = "#fff";
  context.fillRect(0, 0, view.width, AXIS_HEIGHT);
  ticks.forEach(({x, text}) => drawText(text, x + 4, AXIS_HEIGHT / 2, MUTED_COLOUR));
  if (!view.detailed || view.omittedArrows)
    drawText(`zoom in for ${view.detailed ? "all " : ""}arrows`, 8, AXIS_HEIGHT / 2, MUTED_COLOUR);
}

function drawView() {
  const lanes = job.lanes.slice(Math.max(0, getRowAt(AXIS_HEIGHT)), getRowAt(view.height) + 1);
  const blocks = lanes.map(lane => sliceByTime(lane.blocks, view.start, view.end));
  const ticks = computeTicks(), pendingLoads = [], visible = [];

  view.detailed = blocks.flat().reduce((sum, block) => sum + block.count, 0) <= MAX_DRAWN_CALLS;
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, view.width, view.height);
  context.textBaseline = "middle";
  context.fillStyle = GRID_COLOUR;
  ticks.forEach(({x}) => context.fillRect(x, 0, 1, view.height));
  lanes.forEach(lane => context.fillRect(0, Math.round(getLaneY(lane)), view.width, 1));
  lanes.forEach((lane, i) => {
    const loads = view.detailed ? blocks[i].map(loadBlock) : [];
    if (view.detailed && blocks[i].every(block => block.calls)) {
      visible.push(blocks[i].flatMap(block => sliceByTime(block.calls, view.start, view.end)));
      drawCalls(lane, visible.at(-1));
      return;
    }
    pendingLoads.push(...loads);
    if (lane.slices)
      drawSlices(lane, sliceByTime(lane.slices, view.start, view.end));
    else
      pendingLoads.push(loadOverview(lane));
  });
  drawMessages(lanes, visible.flat());
  drawFailure();
  if (view.selected)
    drawSelection(view.selected);
  drawMargins(lanes, ticks);
  view.isComplete = !pendingLoads.length;
  if (pendingLoads.length)
    Promise.all(pendingLoads).then(requestRedraw);
}

let frame = 0;

function requestRedraw() {
  view.isComplete = false;
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(drawView);
}

function setTimeRange(start, end) {
  const span = Math.max(MIN_SPAN, Math.min(end - start, 1.25 * job.length));
  view.start = Math.max(-span / 4, Math.min(start, job.length - span / 2));
  view.end = view.start + span;
  requestRedraw();
}

function updateLayout() {
  view.height = scroller.clientHeight;
  view.laneHeight = Math.max(22, Math.min(64, (view.height - AXIS_HEIGHT) / job.lanes.length));
  getElement("scroll-content").style.height =
    `${Math.floor(AXIS_HEIGHT + job.lanes.length * view.laneHeight)}px`;
  view.width = scroller.clientWidth;
  view.height = Math.min(view.height, getElement("scroll-content").clientHeight);
  for (const side of ["width", "height"]) {
    canvas[side] = view[side] * devicePixelRatio;
    canvas.style[side] = `${view[side]}px`;
  }
  requestRedraw();
}
