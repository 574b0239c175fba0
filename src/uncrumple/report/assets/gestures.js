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
      const isCaught = withinOutline(outline);
      const change = selection((point) => (press.shiftKey && isSelected(point)) || isCaught(point));
      drawOutline(state.outline);
      act({ ...change, outline: change.selected && !press.shiftKey && !IS_SOLID ? outline : null });
    },
    cancel: () => drawOutline(state.outline),
  };
}

// This and the turners give a function of a drag from the present view, in the page's pixels.
function mapPanner() {
  const start = state.window;
  const perPixel = devicePixelRatio / projection(mapCanvas).scale;
  return (across, down) => update({ window: { ...start, x: start.x - across * perPixel, y: start.y + down * perPixel } });
}

const dragged = (start, across, down) => ({ ...start, yaw: start.yaw + TURN_PER_PIXEL * across, pitch: clamp(start.pitch + TURN_PER_PIXEL * down, -Math.PI / 2, Math.PI / 2) });

// Of some points, the one that is seen nearest to this place.
function nearestTo(x, y, points) {
  const [xs, ys] = seen(content.map);
  const offset = (point) => Math.hypot(xs[point] - x, ys[point] - y);
  return points.reduce((best, point) => (offset(point) < offset(best) ? point : best));
}

// A part of the map turns about a point in view, and a selected one if it can, so that it stays.
function mapTurner() {
  const { turn: start, window } = state;
  const inView = window === WHOLE_MAP ? [] : everyPoint.filter(isInView);
  const pivot = inView.length ? nearestTo(window.x, window.y, inView.some(isSelected) ? inView.filter(isSelected) : inView) : null;
  const place = content.map.map((values) => [values[pivot]]);
  return (across, down) => {
    const turn = dragged(start, across, down);
    if (pivot === null) return update({ turn });
    const [[x, y], [nextX, nextY]] = [start, turn].map((view) => turned(place, view).map(([value]) => value));
    return update({ turn, window: { ...window, x: window.x + nextX - x, y: window.y + nextY - y } });
  };
}

const following = (press, move) => ({ move: ({ clientX, clientY }) => move(clientX - press.clientX, clientY - press.clientY) });

// What is at `pixel` stays there. On the way in or out, zooming stops once at the whole map.
function zoomMap(factor, pixel = [mapCanvas.width / 2, mapCanvas.height / 2]) {
  const { zoom, x, y } = state.window;
  const wanted = Math.abs(zoom * factor - 1) < 1e-6 ? 1 : zoom * factor; // steps in and out again leave a rounding error
  const next = clamp(wanted, zoom > 1 ? 1 : LEAST_ZOOM, zoom < 1 ? 1 : MOST_ZOOM);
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
  const nearest = nearestTo(x, y, points);
  return update({ window: { zoom: Math.min(ZOOM_STEP * state.window.zoom, MOST_ZOOM), x: xs[nearest], y: ys[nearest] } });
}

const fitMap = () => update({ window: WHOLE_MAP, turn: FRONT });

connectPointer(mapCanvas, {
  positions: () => mapPixels,
  startDrag(press) {
    if (state.tool === "pan") return following(press, mapPanner());
    if (state.tool === "turn") return following(press, mapTurner());
    return state.tool === "lasso" || press.pointerType !== "touch" ? startLasso(press) : null; // a finger scrolls
  },
  clickNothing: (event) => isInOutline(event) || clearSelection(),
  zoom: zoomMap,
});
