// Pointer and keyboard input, and the details panel. Recorded names are inserted as text, never
// as HTML.

const NEIGHBOUR_COUNT = 12, MAX_LISTED_MESSAGES = 200, CLICK_TOLERANCE = 8;

function setText(id, text) {
  getElement(id).textContent = text;
}

function formatPeer(peer) {
  return peer >= 0 ? `rank ${peer}` : ({"-1": "any rank", "-2": "MPI_PROC_NULL"})[peer] ??
                                      "no rank of the recording";
}

function createMessageLine(message) {
  const {direction, completion, peer, pairing} = message;
  const line = document.createElement("p");
  const verbs = completion ? ["Completes the send of", "Completes the receive of"]
                           : ["Sends", "Receives", "Probes for"];

  line.append(`${verbs[direction]} ${message.bytes.toLocaleString("en")} bytes ` +
              `${direction === SEND ? "to" : "from"} ${formatPeer(peer)}, ` +
              `${message.tag >= 0 ? `tag ${message.tag}` : "any tag"}: `);
  if (pairing === EXACT) {
    const link = line.appendChild(document.createElement("a"));
    link.href = `#rank=${peer}&call=${message.match}`;
    link.textContent = `${direction === SEND ? "received" : "sent"} by its call ${message.match}`;
  } else if (pairing === UNPAIRED) {
    line.append(message.cancelled ? "cancelled" : "never matched");
  } else {
    line.append(pairing === AMBIGUOUS ? "ambiguous, as MPI leaves the order open" : "not known");
  }
  return line;
}

function selectCall(call) {
  const {name, caller, file, line, source} = call.sourceLocation;
  const messages = call.messages.filter(message => message.direction !== COLLECTIVE);

  view.selected = call;
  history.replaceState(null, "", `#rank=${call.lane.rank}&call=${call.number}`);
  setText("call", `Rank ${call.lane.rank}, call ${call.number}: ${name}`);
  setText("details", [
    call.communicator && `on ${call.communicator}`,
    call.returned ? formatTime(call.end - call.start) : "never returned",
    call.emptyPolls && `empty polls: ${call.emptyPolls.toLocaleString("en")}`,
    call.failed && "returned an error",
  ].filter(Boolean).join(", "));
  setText("source-location",
          [file && `${file}:${line}`, caller && `in ${caller}`].filter(Boolean).join(" "));
  setText("source", source?.trim() ?? "");
  setText("command", `${job.command} --rank ${call.lane.rank} --call ${call.number}`);
  getElement("messages").replaceChildren(
    ...messages.slice(0, MAX_LISTED_MESSAGES).map(createMessageLine),
    messages.length > MAX_LISTED_MESSAGES
      ? `and ${messages.length - MAX_LISTED_MESSAGES} more` : "");
  requestRedraw();
}

// The right margin is wider, to fit the failure badge.
function fitTimeRange(start, end) {
  setTimeRange(start - 0.04 * (end - start), end + 0.12 * (end - start));
}

function scrollToLane(lane) {
  const margin = view.laneHeight / 2;
  if (getLaneY(lane) < AXIS_HEIGHT + margin || getLaneY(lane) > view.height - margin)
    scroller.scrollTop = lane.row * view.laneHeight - view.height / 2;
}

// Fits the view to `call`, its neighbouring calls and the sends that it received.
async function revealCall(call) {
  const calls = await loadCallsNear(call.lane, call.start);
  const index = findLowerBound(calls, "number", call.number);
  const nearbyCalls = calls.slice(Math.max(0, index - NEIGHBOUR_COUNT), index + NEIGHBOUR_COUNT)
    .filter(other => !other.sourceLocation.isSetup).concat(call);
  const sendTime = call.messages.filter(message => message.direction === RECEIVE)
    .reduce((time, message) => Math.min(time, call.end - message.latency), call.start);

  fitTimeRange(Math.min(sendTime, ...nearbyCalls.map(other => other.start)),
               Math.max(...nearbyCalls.map(other => other.end)));
  scrollToLane(call.lane);
}

// Returns the number in `text`, or NaN unless that is a whole number.
function parseWholeNumber(text) {
  return /^\s*\d+\s*$/.test(text) ? Number(text) : NaN;
}

function describeMissingCall(rankText, numberText) {
  const rank = parseWholeNumber(rankText), lanes = lanesByRank.get(rank);
  const quote = text => isNaN(parseWholeNumber(text)) ? `"${text ?? ""}"` : Number(text);

  if (!lanes)
    return `There is no rank ${quote(rankText)}. The ranks are ${job.ranks}.`;
  const count = Math.max(0, ...lanes.map(lane => lane.blocks.at(-1)?.last ?? 0));
  return `Rank ${rank} has no call ${quote(numberText)}. ` +
         (count ? `Its calls are 1 to ${count}.` : "It made no MPI call.");
}

// Takes the rank and the call number as the user typed them. Returns whether the call exists.
async function goToCall(rankText, numberText) {
  const call = await findCall(parseWholeNumber(rankText), parseWholeNumber(numberText));
  if (call) {
    await revealCall(call);
    selectCall(call);
    return true;
  }
  view.selected = null;
  ["details", "source-location", "source", "command", "messages"].forEach(id => setText(id, ""));
  setText("call", describeMissingCall(rankText, numberText));
  requestRedraw();
  return false;
}

function applyUrlFragment() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return fields.has("call") && goToCall(fields.get("rank") ?? job.lanes[0].rank, fields.get("call"));
}

async function selectCallAt(x, y) {
  const lane = job.lanes[getRowAt(y)], time = getTimeAt(x);
  const tolerance = CLICK_TOLERANCE / getScale();
  if (!lane || x < GUTTER_WIDTH || y < AXIS_HEIGHT)
    return;
  const getDistance = call => Math.max(call.start - time, time - call.end, 0);
  const calls = sliceByTime(await loadCallsNear(lane, time), time - tolerance, time + tolerance);
  if (calls.length)
    selectCall(calls.reduce((best, call) => getDistance(call) < getDistance(best) ? call : best));
}

async function moveSelection(count) {
  const call = view.selected &&
               await findCall(view.selected.lane.rank, view.selected.number + count);
  if (!call)
    return;
  // The zoom level stays. A call near an edge is centred, or its start is if it is too long.
  const span = view.end - view.start, margin = span / 20;
  if (call.start < view.start + margin || call.end > view.end - margin) {
    const start = call.start + (Math.min(call.end - call.start, span / 2) - span) / 2;
    setTimeRange(start, start + span);
  }
  scrollToLane(call.lane);
  selectCall(call);
}

// Returns the centre of the visible part of the selected call, or else of the view.
function getZoomAnchor() {
  const start = Math.max(view.start, view.selected?.start);
  const end = Math.min(view.end, view.selected?.end);
  return start <= end ? (start + end) / 2 : (view.start + view.end) / 2;
}

function zoomView(factor, time = getZoomAnchor()) {
  const span = view.end - view.start;
  factor = Math.max(MIN_SPAN / span, Math.min(factor, 1.25 * job.length / span));
  setTimeRange(time - (time - view.start) * factor, time + (view.end - time) * factor);
}

function panView(pixels) {
  setTimeRange(view.start + pixels / getScale(), view.end + pixels / getScale());
}

function addPointerListeners() {
  let drag = null;

  canvas.onpointerdown = event => {
    document.activeElement.blur();
    canvas.setPointerCapture(event.pointerId);
    drag = {x: event.clientX, y: event.clientY, moved: false};
  };
  canvas.onpointermove = ({clientX: x, clientY: y}) => {
    if (!drag || (!drag.moved && Math.hypot(x - drag.x, y - drag.y) < 4))
      return;
    panView(drag.x - x);
    scroller.scrollTop += drag.y - y;
    drag = {x, y, moved: true};
  };
  canvas.onpointerup = event => {
    if (drag && !drag.moved)
      selectCallAt(event.offsetX, event.offsetY);
    drag = null;
  };
  canvas.onpointercancel = () => drag = null;
  // Over the rank labels, the wheel keeps its default action of scrolling.
  canvas.onwheel = event => {
    if (event.offsetX < GUTTER_WIDTH)
      return;
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
      panView(event.deltaX);
    else
      zoomView(Math.exp(event.deltaY / 300), getTimeAt(event.offsetX));
  };
}

function addEventListeners() {
  const keys = {
    "+": getElement("zoom-in").onclick = () => zoomView(0.5),
    "=": () => zoomView(0.5),
    "-": getElement("zoom-out").onclick = () => zoomView(2),
    "0": getElement("zoom-fit").onclick = () => fitTimeRange(0, job.length),
    ArrowLeft: () => moveSelection(-1),
    ArrowRight: () => moveSelection(1),
  };

  onkeydown = event => {
    if (event.target.tagName !== "INPUT" && !event.ctrlKey && !event.metaKey && !event.altKey)
      keys[event.key]?.();
  };
  getElement("failure").onclick = () => goToCall(...job.focus);
  getElement("find").onsubmit = async event => {
    event.preventDefault();
    // While an input has the focus, the arrow and zoom keys edit its text.
    if (await goToCall(getElement("find-rank").value, getElement("find-call").value))
      document.activeElement.blur();
  };
  onhashchange = applyUrlFragment;
  scroller.onscroll = requestRedraw;
  new ResizeObserver(updateLayout).observe(scroller);
  addPointerListeners();
}

function renderHeader() {
  const calls = job.lanes.flatMap(lane => lane.blocks).reduce((sum, {count}) => sum + count, 0);

  document.title = `${job.name}: rrmpi timeline`;
  setText("name", job.name);
  setText("verdict", job.verdict);
  getElement("verdict").className = job.verdict;
  setText("summary", job.summary);
  setText("totals", `${calls.toLocaleString("en")} calls`);
  for (const [name, colour] of CATEGORIES) {
    const key = getElement("legend").appendChild(document.createElement("span"));
    key.textContent = name;
    key.style.borderColor = colour;
  }
}

function createFindingItem({severity, location, function: name, message, rank, call, count}) {
  const item = document.createElement("li");
  const label = item.appendChild(document.createElement("strong"));
  const link = document.createElement("a");

  label.className = label.textContent = severity;
  link.href = `#rank=${rank}&call=${call}`;
  link.textContent = `${name} at ${location}`;
  item.append(" ", link, `: ${message}`, count > 1 ? ` (${count.toLocaleString("en")} times)` : "");
  return item;
}

// The list starts closed, so that the lanes keep their space.
function renderFindings() {
  const formatCount = severity => {
    const count = job.findings.filter(finding => finding.severity === severity).length;
    return `${count} ${severity}${count === 1 ? "" : "s"}`;
  };

  getElement("findings").hidden = !job.findings.length;
  setText("finding-totals",
          `MPI usage: ${formatCount("error")}, ${formatCount("warning")}. ` +
          "rrmpi check also examines the buffers' memory.");
  getElement("finding-list").replaceChildren(...job.findings.map(createFindingItem));
}

async function openPage() {
  renderHeader();
  renderFindings();
  view.focus = await findCall(...job.focus);
  view.cycle = (await Promise.all(job.cycle.map(id => findCall(...id)))).filter(Boolean);
  getElement("failure").hidden = !view.focus;
  updateLayout();
  fitTimeRange(0, job.length);
  await (applyUrlFragment() || (view.focus && goToCall(...job.focus)));
  addEventListeners();
}

const pageReady = openPage();
