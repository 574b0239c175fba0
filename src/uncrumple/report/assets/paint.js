// Points and lines on a canvas. The map, the 3-D view, the key and the saved picture are all painted with these.

const FAINT = { colour: "#dcdfe3", symbol: "circle" };
const SYMBOLS = ["circle", "triangle", "square"];
const STYLES = new WeakMap();
const FAINTEST_COVER = 12; // of 255: the eye misses less, and the time goes by the pixel
const DEPTH_LAYERS = 512;
const MOST_RINGED = 10; // selected points, which are then circled so that they can be found
const SMALL = 0.6;
const FEW_SELECTED = 0.02; // of the points: so few are drawn larger, or they would be lost among the rest

function traceSymbol(pen, symbol, x, y, radius) {
  pen.beginPath();
  if (symbol === "circle") pen.arc(x, y, radius, 0, 2 * Math.PI);
  if (symbol === "square") pen.rect(x - 0.88 * radius, y - 0.88 * radius, 1.76 * radius, 1.76 * radius);
  if (symbol === "diamond") for (const [across, down] of [[0, -1], [1, 0], [0, 1], [-1, 0]]) pen.lineTo(x + across * radius, y + down * radius);
  if (symbol === "triangle") for (const [across, down] of [[0, -1.2], [1.15, 0.9], [-1.15, 0.9]]) pen.lineTo(x + across * radius, y + down * radius);
}

function paintSwatch(pen, { colour, symbol }, x, y, radius) {
  pen.fillStyle = colour;
  traceSymbol(pen, symbol, x, y, radius);
  pen.fill();
}

function paintScale(pen, scale, x, y, width, height) {
  const gradient = pen.createLinearGradient(x, 0, x + width, 0);
  scale.forEach((colour, step) => gradient.addColorStop(step / (scale.length - 1), colour));
  pen.fillStyle = gradient;
  pen.fillRect(x, y, width, height);
}

function paintLine(pen, { dashes, width, opacity }, xs, ys, pixel) {
  pen.save();
  Object.assign(pen, { strokeStyle: content.ink, lineWidth: 1.3 * width * pixel, globalAlpha: opacity, lineJoin: "round" });
  pen.setLineDash(dashes.map((length) => length * pen.lineWidth));
  pen.beginPath();
  xs.forEach((x, place) => {
    if (Number.isNaN(x)) return;
    if (place === 0 || Number.isNaN(xs[place - 1])) return pen.moveTo(x, ys[place]);
    pen.lineTo(x, ys[place]);
    // Faint steps are stroked one by one, so that they darken where many pass.
    if (opacity < 1) {
      pen.stroke();
      pen.beginPath();
      pen.moveTo(x, ys[place]);
    }
  });
  pen.stroke();
  pen.restore();
}

// How much of each pixel a symbol covers, as [across, down, share of 256] from its centre.
function stampOf(symbol, radius) {
  const reach = Math.ceil(1.2 * radius);
  const side = 2 * reach + 1;
  const pen = element("canvas", { width: side, height: side }).getContext("2d", { willReadFrequently: true });
  paintSwatch(pen, { colour: "black", symbol }, side / 2, side / 2, radius);
  const { data } = pen.getImageData(0, 0, side, side);
  const stamp = [];
  for (let pixel = 0; pixel < side * side; pixel++) {
    const cover = data[4 * pixel + 3];
    if (cover > FAINTEST_COVER) stamp.push((pixel % side) - reach, Math.floor(pixel / side) - reach, cover + 1);
  }
  return Int32Array.from(stamp);
}

// A colouring as a list of styles, and each point's place in it. Points that were not checked have the first, FAINT.
function stylesOf(colouring) {
  if (!STYLES.has(colouring)) {
    const { categories, values, scale, low, high } = colouring;
    const list = [FAINT, ...(categories ?? [...scale, content.grey].map((colour) => ({ colour, symbol: "circle" })))];
    const step = (value) => (Number.isNaN(value) ? scale.length : Math.round(clamp((value - low) / (high - low || 1), 0, 1) * (scale.length - 1)));
    const codes = new Uint32Array(POINTS);
    values.forEach((value, point) => (codes[point] = 1 + (categories ? value : step(value))));
    const rgb = ({ colour }) => parseInt(colour.slice(5, 7) + colour.slice(3, 5) + colour.slice(1, 3), 16);
    STYLES.set(colouring, { codes, colours: Int32Array.from(list, rgb), symbols: Uint8Array.from(list, ({ symbol }) => SYMBOLS.indexOf(symbol)) });
  }
  return STYLES.get(colouring);
}

// Writing pixels is many times faster than a path for each of 200,000 points, and needs no WebGL.
function stampPoints({ data, width, height }, points, xs, ys, radius, isFaint) {
  const pixels = new Int32Array(data.buffer);
  const { codes, colours, symbols } = stylesOf(state.colouring);
  const stamps = [];
  for (let place = 0; place < points.length; place++) {
    const point = points[place];
    const left = Math.floor(xs[point]);
    const top = Math.floor(ys[point]);
    if (!(left > -2 * radius && top > -2 * radius && left < width + 2 * radius && top < height + 2 * radius)) continue;
    const code = isFaint ? 0 : codes[point];
    const stamp = (stamps[symbols[code]] ??= stampOf(SYMBOLS[symbols[code]], radius));
    const [redAndBlue, green] = [colours[code] & 0xff00ff, colours[code] & 0xff00];
    for (let entry = 0; entry < stamp.length; entry += 3) {
      const x = (left + stamp[entry]) | 0;
      const y = (top + stamp[entry + 1]) | 0;
      if (x < 0 || y < 0 || x >= width || y >= height) continue;
      const share = stamp[entry + 2];
      const under = pixels[y * width + x];
      // Red and blue lie far enough apart in a pixel's word to be mixed in one step.
      const outer = (Math.imul(redAndBlue, share) + Math.imul(under & 0xff00ff, 256 - share)) >>> 8;
      const inner = (Math.imul(green, share) + Math.imul(under & 0xff00, 256 - share)) >>> 8;
      pixels[y * width + x] = 0xff000000 | (outer & 0xff00ff) | (inner & 0xff00);
    }
  }
}

// A column is shown to compare the selection with the other points, so those keep their colours.
const fadesOthers = () => Boolean(state.selected) && state.colouring.role !== "column";

// Fills the pen's canvas with `points`, in their order, and with the selected ones on top.
function paintPoints(pen, points, xs, ys, radius) {
  const image = pen.createImageData(pen.canvas.width, pen.canvas.height);
  image.data.fill(255);
  const { selected, hidden } = state;
  const { codes } = stylesOf(state.colouring);
  const layers = [new Uint32Array(points.length), new Uint32Array(points.length)];
  const counts = [0, 0];
  for (let place = 0; place < points.length; place++) {
    const point = points[place];
    const layer = (selected ? selected[point] : codes[point]) ? 1 : 0;
    if (!hidden?.[point]) layers[layer][counts[layer]++] = point;
  }
  const [others, lit] = layers.map((layer, at) => layer.subarray(0, counts[at]));
  stampPoints(image, others, xs, ys, selected && !fadesOthers() ? SMALL * radius : radius, fadesOthers());
  stampPoints(image, lit, xs, ys, selected && lit.length < FEW_SELECTED * points.length ? 1.8 * radius : radius, false);
  pen.putImageData(image, 0, 0);
  if (selected && lit.length <= MOST_RINGED) for (const point of lit) paintRing(pen, "circle", xs[point], ys[point], 3 * radius + 4 * devicePixelRatio);
}

function paintRing(pen, symbol, x, y, radius) {
  Object.assign(pen, { strokeStyle: content.ink, lineWidth: radius / 8 });
  traceSymbol(pen, symbol, x, y, radius);
  pen.closePath();
  pen.stroke();
}

// Three columns seen from `yaw` and `pitch`: across, up, and towards the reader.
function turned([xs, ys, zs], { yaw, pitch }) {
  const [across, up, near] = [0, 1, 2].map(() => new Float32Array(xs.length));
  const [cosYaw, sinYaw, cosPitch, sinPitch] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)];
  for (let point = 0; point < xs.length; point++) {
    const depth = zs[point] * cosYaw - xs[point] * sinYaw;
    across[point] = xs[point] * cosYaw + zs[point] * sinYaw;
    up[point] = ys[point] * cosPitch - depth * sinPitch;
    near[point] = ys[point] * sinPitch + depth * cosPitch;
  }
  return [across, up, near];
}

// The first `count` points, sorted by counting them into layers between depths of -1 and 1.
function farthestFirst(near, count = near.length) {
  const layerOf = (point) => clamp(Math.floor(((near[point] + 1) * DEPTH_LAYERS) / 2), 0, DEPTH_LAYERS - 1);
  const starts = new Uint32Array(DEPTH_LAYERS + 1);
  for (let point = 0; point < count; point++) starts[layerOf(point) + 1] += 1;
  for (let layer = 1; layer < DEPTH_LAYERS; layer++) starts[layer] += starts[layer - 1];
  const order = new Uint32Array(count);
  for (let point = 0; point < count; point++) order[starts[layerOf(point)]++] = point;
  return order;
}

function scaled(values, factor, offset) {
  const result = new Float32Array(values.length);
  for (let place = 0; place < values.length; place++) result[place] = offset + factor * values[place];
  return result;
}

// Chosen by eye, from 300 to 100,000 points in a picture that is `side` across.
const pointRadius = (count, side) => side * clamp(0.07 / count ** 0.35, 0.0014, 0.0065);

// The pen of a canvas, with as many pixels as the screen gives it.
function penOf(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.max(1, Math.round(side * devicePixelRatio)));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return canvas.getContext("2d");
}

// Where a pointer is, in the canvas's pixels.
function pixelAt(canvas, { clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  return [((clientX - box.left) * canvas.width) / box.width, ((clientY - box.top) * canvas.height) / box.height];
}
