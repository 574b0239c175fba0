// Drawing the map. Its frame has its middle at 0, and a few outliers may lie beyond.

const MAP_FILL = 0.94; // of the canvas, which leaves room for whole points at the edges
const EDGE = 7; // how far inside the canvas the outliers are pinned, in the page's pixels
const DRAFT_POINTS = 40_000; // are drawn while the view moves. They come in random order
const SETTLE_MS = 120;
const AXIS_LENGTH = 30;
const mapCanvas = byId("map");
const [frameWidth, frameHeight] = content.frame.map((side) => Math.max(side, 1e-6));
let mapPixels = [[], []];
let paintedMap = null; // without the lasso, which can then be redrawn alone
let settling = null;

const seen = (columns) => (IS_SOLID ? turned(columns, state.turn) : columns);

const isWithin = ({ width, height }, x, y) => x >= 0 && x <= width && y >= 0 && y <= height;
const isInView = (point) => isVisible(point) && isWithin(mapCanvas, mapPixels[0][point], mapPixels[1][point]);

// From the coordinates that are seen to a canvas's pixels and back, with one scale for both axes.
function projection({ width, height }) {
  const { zoom, x: middleX, y: middleY } = state.window;
  const scale = MAP_FILL * zoom * Math.min(width / frameWidth, height / frameHeight);
  return {
    scale,
    pixels: ([xs, ys]) => [scaled(xs, scale, width / 2 - scale * middleX), scaled(ys, -scale, height / 2 + scale * middleY)],
    position: ([x, y]) => [middleX + (x - width / 2) / scale, middleY - (y - height / 2) / scale],
  };
}

// While the whole map is shown, moves what lies off the canvas straight in to its edge, and says which those were.
function pinToEdge({ width, height }, [xs, ys], pixel) {
  const pinned = [];
  if (state.window.zoom > 1 || state.window.x || state.window.y) return pinned;
  for (let point = 0; point < xs.length; point++) {
    const x = xs[point] - width / 2;
    const y = ys[point] - height / 2;
    if (!(2 * Math.abs(x) > width || 2 * Math.abs(y) > height)) continue;
    const share = Math.min((width / 2 - EDGE * pixel) / Math.abs(x), (height / 2 - EDGE * pixel) / Math.abs(y));
    [xs[point], ys[point]] = [width / 2 + share * x, height / 2 + share * y];
    pinned.push(point);
  }
  return pinned;
}

const outliersText = (count) => `${count === 1 ? "1 point lies" : `${counted(count)} points lie`} farther out.`;

// What a reader could not tell from the picture alone, which has its points at these pixels.
function caveats(canvas, [xs, ys]) {
  let [hidden, outside] = [0, 0];
  for (let point = 0; point < POINTS; point++) {
    if (!isVisible(point)) hidden += 1;
    else if (!isWithin(canvas, xs[point], ys[point])) outside += 1;
  }
  const rowsAre = (count) => (count === 1 ? "1 row is" : `${counted(count)} rows are`);
  const zoom = formatted(state.window.zoom, 0, 2);
  return [
    IS_SOLID && "One view of a map in three dimensions. Points that look close may be far apart in depth.",
    content.hasRandomHeights && "The map has one coordinate. Heights are random.",
    outside && `Part of the map${Number(zoom) > 1 ? `, enlarged ${zoom} times` : ""}. ${rowsAre(outside)} out of view.`,
    hidden && `${rowsAre(hidden)} hidden.`,
  ].filter(Boolean);
}

const hasStroke = ({ line, points }) => points.some((point, at) => at && !Number.isNaN(line[0][at] + line[0][at - 1]) && isVisible(point) && isVisible(points[at - 1]));

// While a sentence or a loop is shown, only its own lines are drawn.
function shownMarks() {
  const path = state.path ? [content.path] : [];
  const own = state.loop !== null ? [content.loops[state.loop].mark] : content.findings[state.finding]?.marks;
  return [...path, ...(own ?? (state.marks ? content.marks : []))].filter(hasStroke);
}

// A solid map's three axes, as they are turned, in the lower left corner. Returns the box that they take.
function paintAxes(pen, pixel) {
  const [length, reach] = [AXIS_LENGTH * pixel, (AXIS_LENGTH + 16) * pixel];
  const [x, y] = [reach, pen.canvas.height - reach];
  const [across, up] = seen([[1, 0, 0], [0, 1, 0], [0, 0, 1]]);
  Object.assign(pen, { font: `${12 * pixel}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle", fillStyle: content.ink });
  across.forEach((right, axis) => {
    const [endX, endY] = [x + length * right, y - length * up[axis]];
    paintLine(pen, { dashes: [], width: 1, opacity: 1 }, [x, endX], [y, endY], pixel);
    paintSwatch(pen, { colour: content.ink, symbol: "circle" }, endX, endY, 2.5 * pixel);
    // An axis that points at the reader has no direction for its name to follow.
    const angle = Math.hypot(right, up[axis]) > 0.1 ? Math.atan2(-up[axis], right) : 0.75 * Math.PI;
    pen.fillText("xyz"[axis], endX + 10 * pixel * Math.cos(angle), endY + 10 * pixel * Math.sin(angle));
  });
  return { x, y, width: 2 * reach, height: 2 * reach };
}

// Paints the first `count` points. `pixel` is the size of one of the page's.
function paintMap(pen, pixel, count) {
  const { pixels } = projection(pen.canvas);
  const columns = seen(content.map);
  const [xs, ys] = pixels(columns);
  const outliers = pinToEdge(pen.canvas, [xs, ys], pixel).filter(isVisible);
  const radius = pointRadius(count / Math.max(state.window.zoom, 1), Math.sqrt(pen.canvas.width * pen.canvas.height));
  paintPoints(pen, IS_SOLID ? farthestFirst(columns[2], count) : everyPoint.subarray(0, count), xs, ys, radius);
  for (const point of outliers) paintRing(pen, "diamond", xs[point], ys[point], EDGE * pixel);
  for (const mark of shownMarks()) {
    const corners = pixels(seen(mark.line));
    pinToEdge(pen.canvas, corners, pixel);
    paintLine(pen, mark, corners[0].map((x, at) => (isVisible(mark.points[at]) ? x : NaN)), corners[1], pixel);
  }
  const taken = IS_SOLID ? [paintAxes(pen, pixel)] : [];
  if (state.annotate && state.colouring.categories) paintNames(pen, [xs, ys], pixel, taken);
  return { pixels: [xs, ys], outliers: outliers.length };
}

function drawMap(count = POINTS) {
  clearTimeout(settling);
  if (count < POINTS) settling = setTimeout(drawMap, SETTLE_MS);
  const { pixels, outliers } = paintMap(penOf(mapCanvas), devicePixelRatio, count);
  mapPixels = pixels;
  paintedMap = null;
  byId("outliers").textContent = outliers ? `◇ ${outliersText(outliers)} Zoom out to see where.` : "";
  byId("caveats").textContent = caveats(mapCanvas, pixels).join(" ");
  if (state.outline) drawOutline(state.outline);
}

function drawOutline(outline) {
  const pen = mapCanvas.getContext("2d");
  if (!paintedMap) {
    paintedMap = element("canvas", { width: mapCanvas.width, height: mapCanvas.height });
    paintedMap.getContext("2d").drawImage(mapCanvas, 0, 0);
  }
  pen.drawImage(paintedMap, 0, 0);
  if (!outline) return;
  const closed = [0, 1].map((axis) => [...outline, outline[0]].map((corner) => corner[axis]));
  paintLine(pen, { dashes: [3, 3], width: 0.8, opacity: 1 }, ...projection(mapCanvas).pixels(closed), devicePixelRatio);
}

const LOOKS = ["colouring", "annotate", "selected", "hidden", "finding", "loop", "marks", "path"];
watch([...LOOKS, "outline", "window", "turn"], (before) => {
  drawMap(LOOKS.every((part) => state[part] === before[part]) ? Math.min(POINTS, DRAFT_POINTS) : POINTS);
});
