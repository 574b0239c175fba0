// The categories' names on the map. Each stands on its points or beside them, where it hides least.

const NAME_SIZE = 12;
const NAME_WIDTH = 150;
const NAME_SAMPLE = 100; // points of each category, by which its name is placed
const NAME_GAPS = [9, 20, 36, 60]; // between a category's middle and a name beside it, in the page's pixels
const MOST_COVERED = 0.5; // of a category's points. A name that would hide more is left to the key
const COST_OF_A_PIXEL = 0.004; // that a name stands from its category's middle, in shares of a category that it hides
const COST_OF_DOUBT = 0.4; // where another category's middle is about as near to a name as its own
const STRAYS = 0.1; // of a selection, and of a category: fewer than both were caught by chance, and get no name

// For each category some of its points in view, and some of those in view that are also lit. The grey ones share a sample.
function samplesInView(canvas, [xs, ys]) {
  const { categories, values } = state.colouring;
  const grey = { drawn: [], lit: [] };
  const samples = categories.map(({ colour }) => (colour === content.grey ? grey : { drawn: [], lit: [] }));
  values.forEach((code, point) => {
    if (!isVisible(point) || !isWithin(canvas, xs[point], ys[point])) return;
    const { drawn, lit } = samples[code];
    if (drawn.length < NAME_SAMPLE) drawn.push([xs[point], ys[point]]);
    if (lit.length < NAME_SAMPLE && (!fadesOthers() || isSelected(point))) lit.push([xs[point], ys[point]]);
  });
  return samples;
}

// The mean of two patches would be in neither.
function densest(places) {
  const reaches = places.map(([x, y]) => Float32Array.from(places, (other) => (other[0] - x) ** 2 + (other[1] - y) ** 2).sort()[Math.floor(places.length / 3)]);
  return places[reaches.indexOf(Math.min(...reaches))];
}

// On the middle, and then in sixteen directions at each gap, always within the canvas.
function placesForName(canvas, [x, y], { width, height }, pixel) {
  const angles = Array.from({ length: 16 }, (_, step) => (step * Math.PI) / 8);
  const beside = NAME_GAPS.flatMap((gap) => angles.map((angle) => [gap, Math.sin(angle), -Math.cos(angle)]));
  return [[0, 0, 0], ...beside].map(([gap, across, down]) => {
    const longer = Math.max(Math.abs(across), Math.abs(down)) || 1;
    const along = (start, share, side, room) => clamp(start + share * (side / 2 / longer + gap * pixel), side / 2, room - side / 2);
    return { x: along(x, across, width, canvas.width), y: along(y, down, height, canvas.height), width, height, gap };
  });
}

const overlap = (one, other) => 2 * Math.abs(one.x - other.x) < one.width + other.width && 2 * Math.abs(one.y - other.y) < one.height + other.height;

// Steps along the line from a category's middle to its name's box.
function lineTo({ x, y, width, height }, [startX, startY]) {
  const [endX, endY] = [clamp(startX, x - width / 2, x + width / 2), clamp(startY, y - height / 2, y + height / 2)];
  return [0, 1, 2, 3, 4, 5, 6].map((step) => [startX + ((endX - startX) * step) / 6, startY + ((endY - startY) * step) / 6]);
}

function shareCovered({ x, y, width, height }, places) {
  let count = 0;
  for (const place of places) if (2 * Math.abs(place[0] - x) < width && 2 * Math.abs(place[1] - y) < height) count += 1;
  return count / places.length;
}

// The largest categories first. `taken` holds the boxes that no name may touch.
function paintNames(pen, pixels, pixel, taken) {
  const samples = samplesInView(pen.canvas, pixels);
  const entries = keyEntries().filter(({ code }) => samples[code].drawn.length);
  const nSelected = entries.reduce((sum, { selected }) => sum + selected, 0);
  const coloured = entries.filter(({ colour }) => colour !== content.grey).sort((a, b) => b.count - a.count);
  const named = coloured.filter(({ code, selected, visible }) => samples[code].lit.length && (!fadesOthers() || selected >= STRAYS * Math.min(visible, nSelected)));
  const drawn = Array.from(new Set(entries.map(({ code }) => samples[code].drawn)));
  const step = 1.15 * NAME_SIZE * pixel;
  Object.assign(pen, { font: `600 ${NAME_SIZE * pixel}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle", lineJoin: "round" });
  const placed = [];
  const middles = named.map(({ code }) => densest(samples[code].lit));
  for (const [at, { name }] of named.entries()) {
    const lines = wrapped(pen, name, NAME_WIDTH * pixel).map((line) => line.trim());
    const size = { width: Math.max(...lines.map((line) => pen.measureText(line).width)) + 8 * pixel, height: lines.length * step + 4 * pixel };
    const [middle, others] = [middles[at], middles.filter((_, other) => other !== at)];
    let [box, least] = [null, Infinity];
    for (const place of placesForName(pen.canvas, middle, size, pixel)) {
      if (COST_OF_A_PIXEL * place.gap >= least || taken.some((other) => overlap(place, other))) continue;
      const line = lineTo(place, middle);
      if (placed.some((other) => shareCovered(other.box, line) || shareCovered(place, other.line))) continue;
      const shares = drawn.map((sample) => shareCovered(place, sample));
      const around = { ...place, width: place.width + 3 * place.gap * pixel, height: place.height + 3 * place.gap * pixel };
      const cost = shares.reduce((sum, share) => sum + share, COST_OF_A_PIXEL * place.gap + COST_OF_DOUBT * (shareCovered(around, others) > 0));
      if (cost < least && Math.max(...shares) <= MOST_COVERED) [box, least] = [place, cost];
    }
    if (!box) continue;
    taken.push(box);
    const line = lineTo(box, middle);
    placed.push({ box, lines, line });
    const end = line.at(-1);
    if (box.gap) paintLine(pen, { dashes: [], width: 0.75, opacity: 1 }, [middle[0], end[0]], [middle[1], end[1]], pixel);
  }
  Object.assign(pen, { fillStyle: content.ink, strokeStyle: "white", lineWidth: 3 * pixel });
  for (const { box, lines } of placed) {
    for (const paint of ["strokeText", "fillText"]) lines.forEach((line, place) => pen[paint](line, box.x, box.y + (place - (lines.length - 1) / 2) * step));
  }
}
