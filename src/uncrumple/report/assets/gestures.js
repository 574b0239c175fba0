// Moving about the map: the lasso, panning, turning and zooming.

const MOST_ZOOM = 10_000;
const ZOOM_STEP = 1.6;
const TURN_PER_PIXEL = 0.01;
// Far enough out to show every outlier in its own place.
const LEAST_ZOOM = (() => {
  const reach = content.map.map((values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0));
  const shares = IS_SOLID ? [frameWidth / Math.hypot(...reach)] : [frameWidth / reach[0], frameHeight / reach[1]];
  const least = Math.min(...shares) / 2;
  return least < MAP_FILL ? least : 1;
})();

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

// Whether a point is drawn within the outline. Most are ruled out by its box.
function withinOutline(outline) {
  const [across, down] = projection(mapCanvas).pixels([0, 1].map((axis) => outline.map((corner) => corner[axis])));
  const corners = outline.map((_, corner) => [across[corner], down[corner]]);
  const [left, right, top, bottom] = [Math.min(...across), Math.max(...across), Math.min(...down), Math.max(...down)];
  const [xs, ys] = mapPixels;
  return (point) => xs[point] >= left && xs[point] <= right && ys[point] >= top && ys[point] <= bottom && isInside(corners, xs[point], ys[point]);
}

const mapPosition = (event) => projection(mapCanvas).position(pixelAt(mapCanvas, event));
const isInOutline = (event) => Boolean(state.outline) && isInside(state.outline, ...mapPosition(event));

// Draws a new outline or, from inside the present one, moves that.
function startLasso(press) {
  const start = mapPosition(press);
  const isMoved = !press.shiftKey && isInOutline(press);
  let outline = [start];
  drawMap();
  return {
    move(event) {
      const [x, y] = mapPosition(event);
      outline = isMoved ? state.outline.map(([left, up]) => [left + x - start[0], up + y - start[1]]) : [...outline, [x, y]];
      drawOutline(outline);
    },
    end() {
      const isWithin = withinOutline(outline);
      const change = selection((point) => (press.shiftKey && isSelected(point)) || isWithin(point));
      drawOutline(state.outline);
      act({ ...change, outline: change.selected && !press.shiftKey && !IS_SOLID ? outline : null });
    },
    cancel: () => drawOutline(state.outline),
  };
}

// Both take the view as it was at the `start`, and a drag in the page's pixels.
function pan(start, across, down) {
  const perPixel = devicePixelRatio / projection(mapCanvas).scale;
  update({ window: { ...start, x: start.x - across * perPixel, y: start.y + down * perPixel } });
}

function turn(part, start, across, down) {
  update({ [part]: { ...start, yaw: start.yaw + TURN_PER_PIXEL * across, pitch: clamp(start.pitch + TURN_PER_PIXEL * down, -Math.PI / 2, Math.PI / 2) } });
}

function startPan(press) {
  const start = state.window;
  return { move: ({ clientX, clientY }) => pan(start, clientX - press.clientX, clientY - press.clientY) };
}

function startTurn(part, press) {
  const start = state[part];
  return { move: ({ clientX, clientY }) => turn(part, start, clientX - press.clientX, clientY - press.clientY) };
}

// What is at `pixel` stays there. On the way in or out, zooming stops once at the whole map.
function zoomMap(factor, pixel = [mapCanvas.width / 2, mapCanvas.height / 2]) {
  const { zoom, x, y } = state.window;
  const next = clamp(zoom * factor, zoom > 1 ? 1 : LEAST_ZOOM, zoom < 1 ? 1 : MOST_ZOOM);
  if (next <= 1) return update({ window: next === 1 ? WHOLE_MAP : { ...WHOLE_MAP, zoom: next } });
  const shift = (1 - zoom / next) / projection(mapCanvas).scale;
  return update({ window: { zoom: next, x: x + shift * (pixel[0] - mapCanvas.width / 2), y: y - shift * (pixel[1] - mapCanvas.height / 2) } });
}

// A step in goes to the selection, if there is one: to its point that is nearest its middle.
function stepZoom(direction) {
  const points = selectedPoints();
  if (direction < 0 || !points.length || state.window.zoom < 1) return zoomMap(ZOOM_STEP ** direction);
  const [xs, ys] = seen(content.map);
  const [x, y] = [xs, ys].map((values) => median(points.map((point) => values[point])));
  const offMiddle = (point) => Math.hypot(xs[point] - x, ys[point] - y);
  const nearest = points.reduce((best, point) => (offMiddle(point) < offMiddle(best) ? point : best));
  return update({ window: { zoom: Math.min(ZOOM_STEP * state.window.zoom, MOST_ZOOM), x: xs[nearest], y: ys[nearest] } });
}

const fitMap = () => update({ window: WHOLE_MAP, turn: FRONT });

connectPointer(mapCanvas, {
  positions: () => mapPixels,
  startDrag(press) {
    if (state.tool === "pan") return startPan(press);
    if (state.tool === "turn") return startTurn("turn", press);
    return state.tool === "lasso" || press.pointerType !== "touch" ? startLasso(press) : null; // a finger scrolls
  },
  clickNothing: (event) => isInOutline(event) || clearSelection(),
  zoom: zoomMap,
});
