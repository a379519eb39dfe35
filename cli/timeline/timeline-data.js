// Decodes the data that page.c writes. Times are nanoseconds since the job's first call.

const getElement = id => document.getElementById(id);
const job = JSON.parse(getElement("job").textContent);

const [SEND, RECEIVE, PROBE, COLLECTIVE] = [0, 1, 2, 3];
const [UNPAIRED, EXACT, AMBIGUOUS] = [0, 1, 2];
const MAX_MPI_FRACTION = 15;
const MAX_CACHED_CALLS = 400000;

for (const sourceLocation of job.sourceLocations)
  for (const key of ["name", "caller", "file"])
    sourceLocation[key] = job.strings[sourceLocation[key]];

const lanesByRank = new Map();
job.lanes.forEach((lane, row) => {
  lane.row = row;
  lane.blocks = lane.blocks.map(([payload, count, first, last, start, end]) =>
    ({lane, payload, count, first, last, start, end}));
  if (!lane.thread)
    lanesByRank.set(lane.rank, []);
  lanesByRank.get(lane.rank).push(lane);
});

class VarintReader {
  static async open(payload) {
    const text = atob(getElement(`p${payload}`).textContent);
    const compressed = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++)
      compressed[i] = text.charCodeAt(i);
    const stream = new Response(compressed).body.pipeThrough(new DecompressionStream("deflate"));
    return new VarintReader(new Uint8Array(await new Response(stream).arrayBuffer()));
  }

  constructor(bytes) {
    this.bytes = bytes;
    this.offset = 0;
  }

  get isAtEnd() {
    return this.offset >= this.bytes.length;
  }

  // Multiplies, because JavaScript's shift operators truncate to 32 bits.
  readUnsigned() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.offset++];
      value += (byte & 127) * scale;
      if (!(byte & 128))
        return value;
    }
  }

  readSigned() {
    const value = this.readUnsigned();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  }
}

function readMessage(reader, call) {
  const flags = reader.readUnsigned();
  const message = {
    completion: Boolean(flags & 1), cancelled: Boolean(flags & 2), direction: reader.readUnsigned(),
    pairing: reader.readUnsigned(), peer: reader.readSigned(), tag: reader.readSigned(),
    bytes: reader.readSigned(), match: 0, peerLane: null, latency: 0,
  };
  if (message.pairing === EXACT)
    message.match = call.number + reader.readSigned();
  if (flags & 4) {
    message.peerLane = lanesByRank.get(message.peer)[reader.readUnsigned()];
    message.latency = reader.readSigned();
  }
  return message;
}

async function readBlock(block) {
  const reader = await VarintReader.open(block.payload);
  const calls = [];
  let number = block.first, end = block.start;

  while (!reader.isAtEnd) {
    number += reader.readUnsigned();
    const start = end + reader.readUnsigned();
    end = start + reader.readUnsigned();
    const sourceLocation = job.sourceLocations[reader.readUnsigned()];
    const communicator = job.strings[reader.readUnsigned()];
    const flags = reader.readUnsigned();
    const call = {
      lane: block.lane, number, start, end, sourceLocation, communicator, returned: !(flags & 1),
      emptyPolls: flags & 2 ? 1 + reader.readUnsigned() : 0, failed: Boolean(flags & 4),
      messages: [],
    };
    for (let count = reader.readUnsigned(); count > 0; count--)
      call.messages.push(readMessage(reader, call));
    calls.push(call);
  }
  return calls;
}

// The decoded blocks, least recently used first.
const blockCache = new Set();
let cachedCallCount = 0;

function loadBlock(block) {
  if (!blockCache.delete(block)) {
    cachedCallCount += block.count;
    block.loading = readBlock(block).then(calls => {
      block.calls = blockCache.has(block) ? calls : null;
      return calls;
    });
  }
  blockCache.add(block);
  for (const oldest of blockCache) {
    if (cachedCallCount <= MAX_CACHED_CALLS)
      break;
    blockCache.delete(oldest);
    cachedCallCount -= oldest.count;
    oldest.calls = oldest.loading = null;
  }
  return block.loading;
}

async function readOverview(lane) {
  const reader = await VarintReader.open(lane.overview);
  const slices = [];

  for (let end = 0; !reader.isAtEnd;) {
    const start = end + reader.readUnsigned();
    end = start + reader.readUnsigned();
    const category = reader.readUnsigned();
    slices.push({start, end, category, mpiFraction: reader.readUnsigned() / MAX_MPI_FRACTION});
  }
  lane.slices = slices;
}

function loadOverview(lane) {
  return lane.loading ??= readOverview(lane);
}

// Returns the index of the first of the sorted `items` whose `field` is at least `value`.
function findLowerBound(items, field, value) {
  let low = 0, high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle][field] < value)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

function sliceByTime(items, start, end) {
  return items.slice(findLowerBound(items, "end", start), findLowerBound(items, "start", end));
}

async function findCall(rank, number) {
  for (const lane of lanesByRank.get(rank) ?? []) {
    const block = lane.blocks[findLowerBound(lane.blocks, "last", number)];
    const call = block && (await loadBlock(block)).find(call => call.number === number);
    if (call)
      return call;
  }
  return null;
}

// Returns the calls of `lane` in the block at `time` and in the two adjacent blocks.
async function loadCallsNear(lane, time) {
  const index = findLowerBound(lane.blocks, "end", time);
  const blocks = lane.blocks.slice(Math.max(0, index - 1), index + 2);
  return (await Promise.all(blocks.map(loadBlock))).flat();
}
