// Points and lines on a canvas. The map, the 3-D view, the key and the saved picture are all painted with these.

const FAINT = { colour: "#dcdfe3", symbol: "circle" };
const SMALL = 0.6;
const FEW_SELECTED = 0.02; // of the points: so few are drawn larger, or they would be lost among the rest

function traceSymbol(pen, symbol, x, y, radius) {
  pen.beginPath();
  if (symbol === "circle") pen.arc(x, y, radius, 0, 2 * Math.PI);
  if (symbol === "square") pen.rect(x - 0.88 * radius, y - 0.88 * radius, 1.76 * radius, 1.76 * radius);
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

// How much of each pixel a symbol covers, as [across, down, share] from its centre.
function stampOf(symbol, radius) {
  const reach = Math.ceil(1.2 * radius);
  const side = 2 * reach + 1;
  const pen = element("canvas", { width: side, height: side }).getContext("2d", { willReadFrequently: true });
  paintSwatch(pen, { colour: "black", symbol }, side / 2, side / 2, radius);
  const { data } = pen.getImageData(0, 0, side, side);
  const stamp = [];
  for (let pixel = 0; pixel < side * side; pixel++) {
    if (data[4 * pixel + 3]) stamp.push((pixel % side) - reach, Math.floor(pixel / side) - reach, data[4 * pixel + 3] / 255);
  }
  return Float32Array.from(stamp);
}

// Writing pixels is many times faster than a path for each of 100,000 points, and needs no WebGL.
function stampPoints({ data, width, height }, points, xs, ys, styleOf, radius) {
  const stamps = {};
  const colours = {};
  for (const point of points) {
    const { colour, symbol } = styleOf(point);
    const stamp = (stamps[symbol] ??= stampOf(symbol, radius));
    const rgb = (colours[colour] ??= [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16)));
    const left = Math.floor(xs[point]);
    const top = Math.floor(ys[point]);
    for (let entry = 0; entry < stamp.length; entry += 3) {
      const x = left + stamp[entry];
      const y = top + stamp[entry + 1];
      if (x < 0 || y < 0 || x >= width || y >= height) continue;
      const at = 4 * (y * width + x);
      for (let channel = 0; channel < 3; channel++) data[at + channel] += (rgb[channel] - data[at + channel]) * stamp[entry + 2];
    }
  }
}

function pointStyles({ categories, values, scale, low, high }) {
  if (categories) return (point) => categories[values[point]] ?? FAINT;
  const steps = scale.map((colour) => ({ colour, symbol: "circle" }));
  const missing = { colour: content.grey, symbol: "circle" };
  return (point) => steps[Math.round(clamp((values[point] - low) / (high - low || 1), 0, 1) * (steps.length - 1))] ?? missing;
}

// A column is shown to compare the selection with the other points, so those keep their colours.
const fadesOthers = () => Boolean(state.selected) && state.colouring.role !== "column";

// Fills the pen's canvas with `points`, in their order, and with the selected ones on top.
function paintPoints(pen, points, xs, ys, radius) {
  const image = pen.createImageData(pen.canvas.width, pen.canvas.height);
  image.data.fill(255);
  const visible = points.filter(isVisible);
  const lit = state.selected ? visible.filter(isSelected) : visible;
  const others = state.selected ? visible.filter((point) => !isSelected(point)) : [];
  if (fadesOthers()) stampPoints(image, others, xs, ys, () => FAINT, radius);
  else stampPoints(image, others, xs, ys, pointStyles(state.colouring), SMALL * radius);
  const emphasis = state.selected && lit.length < FEW_SELECTED * points.length ? 1.8 : 1;
  stampPoints(image, lit, xs, ys, pointStyles(state.colouring), emphasis * radius);
  pen.putImageData(image, 0, 0);
}

// Chosen by eye, from 300 to 100,000 points in a picture that is `side` across.
const pointRadius = (count, side) => side * clamp(0.07 / count ** 0.35, 0.0014, 0.0065);

// The pen of a canvas, with as many pixels as the screen gives it.
function penOf(canvas) {
  canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
  canvas.height = Math.max(1, Math.round(canvas.clientHeight * devicePixelRatio));
  return canvas.getContext("2d");
}

// Where a pointer is, in the canvas's pixels.
function pixelAt(canvas, { clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  return [((clientX - box.left) * canvas.width) / box.width, ((clientY - box.top) * canvas.height) / box.height];
}
