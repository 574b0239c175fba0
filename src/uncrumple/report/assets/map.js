// The map: drawing it, the lasso, panning and zooming.

const MAP_FILL = 0.94; // of the canvas, which leaves room for whole points at the edges
const MOST_ZOOM = 10_000;
const mapCanvas = byId("map");
const mapExtent = content.map.map((values) => {
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  return { middle: (low + high) / 2, size: Math.max(high - low, 1e-6) };
});
let mapPixels = [[], []];
let paintedMap = null; // without the lasso, which can then be redrawn alone

// From the map's coordinates to a canvas's pixels and back, with one scale for both axes.
function projection({ width, height }) {
  const scale = MAP_FILL * state.window.zoom * Math.min(width / mapExtent[0].size, height / mapExtent[1].size);
  const middleX = mapExtent[0].middle + state.window.x;
  const middleY = mapExtent[1].middle + state.window.y;
  return {
    scale,
    pixels: ([xs, ys]) => [xs.map((x) => width / 2 + scale * (x - middleX)), ys.map((y) => height / 2 - scale * (y - middleY))],
    position: ([x, y]) => [middleX + (x - width / 2) / scale, middleY - (y - height / 2) / scale],
  };
}

// While a sentence or a loop is shown, only its own lines are drawn.
function shownMarks() {
  const path = state.path ? [content.path] : [];
  if (state.loop !== null) return [...path, content.loops[state.loop].mark];
  if (state.finding !== null) return [...path, ...content.findings[state.finding].marks];
  return state.marks ? [...path, ...content.marks] : path;
}

// Returns the points' pixels. `pixel` is the size of one of the page's.
function paintMap(pen, pixel) {
  const { pixels } = projection(pen.canvas);
  const [xs, ys] = pixels(content.map);
  const radius = pointRadius(POINTS / state.window.zoom, Math.sqrt(pen.canvas.width * pen.canvas.height));
  paintPoints(pen, everyPoint, xs, ys, radius);
  for (const mark of shownMarks()) paintLine(pen, mark, ...pixels(mark.line), pixel);
  return [xs, ys];
}

function drawMap() {
  const pen = penOf(mapCanvas);
  mapPixels = paintMap(pen, devicePixelRatio);
  paintedMap = element("canvas", { width: mapCanvas.width, height: mapCanvas.height });
  paintedMap.getContext("2d").drawImage(mapCanvas, 0, 0);
  drawOutline(state.outline);
}

function drawOutline(outline) {
  const pen = mapCanvas.getContext("2d");
  pen.drawImage(paintedMap, 0, 0);
  if (!outline) return;
  const closed = [0, 1].map((axis) => [...outline, outline[0]].map((corner) => corner[axis]));
  paintLine(pen, { dashes: [3, 3], width: 0.8, opacity: 1 }, ...projection(mapCanvas).pixels(closed), devicePixelRatio);
}

// A ray from inside crosses the outline an odd number of times.
function isInside(outline, x, y) {
  let inside = false;
  for (let corner = 0, last = outline.length - 1; corner < outline.length; last = corner++) {
    const a = outline[corner];
    const b = outline[last];
    if (a[1] > y !== b[1] > y && x < a[0] + ((y - a[1]) * (b[0] - a[0])) / (b[1] - a[1])) inside = !inside;
  }
  return inside;
}

const mapPosition = (event) => projection(mapCanvas).position(pixelAt(mapCanvas, event));
const isInOutline = (event) => Boolean(state.outline) && isInside(state.outline, ...mapPosition(event));

// Draws a new outline or, from inside the present one, moves that.
function startLasso(press) {
  const start = mapPosition(press);
  const isMoved = !press.shiftKey && isInOutline(press);
  let outline = [start];
  return {
    move(event) {
      const [x, y] = mapPosition(event);
      outline = isMoved ? state.outline.map(([left, up]) => [left + x - start[0], up + y - start[1]]) : [...outline, [x, y]];
      drawOutline(outline);
    },
    end() {
      const [xs, ys] = content.map;
      const change = selection((point) => (press.shiftKey && isSelected(point)) || isInside(outline, xs[point], ys[point]));
      drawOutline(state.outline);
      act({ ...change, outline: change.selected && !press.shiftKey ? outline : null });
    },
    cancel: () => drawOutline(state.outline),
  };
}

function startPan(press) {
  const start = state.window;
  const perPixel = devicePixelRatio / projection(mapCanvas).scale;
  return {
    move({ clientX, clientY }) {
      const x = start.x - (clientX - press.clientX) * perPixel;
      const y = start.y + (clientY - press.clientY) * perPixel;
      update({ window: { ...start, x, y } });
    },
  };
}

// What is at `pixel` stays there.
function zoomMap(factor, pixel = [mapCanvas.width / 2, mapCanvas.height / 2]) {
  const { zoom, x, y } = state.window;
  const next = clamp(zoom * factor, 1, MOST_ZOOM);
  const shift = (1 - zoom / next) / projection(mapCanvas).scale;
  const moved = { zoom: next, x: x + shift * (pixel[0] - mapCanvas.width / 2), y: y - shift * (pixel[1] - mapCanvas.height / 2) };
  update({ window: next === 1 ? WHOLE_MAP : moved });
}

watch(["colouring", "selected", "hidden", "outline", "finding", "loop", "marks", "path", "window"], drawMap);
connectPointer(mapCanvas, {
  positions: () => mapPixels,
  startDrag(press) {
    if (state.tool === "pan") return startPan(press);
    return state.tool === "lasso" || press.pointerType !== "touch" ? startLasso(press) : null; // a finger scrolls
  },
  clickNothing: (event) => isInOutline(event) || clearSelection(),
  zoom: zoomMap,
});
