"use strict";
// Users' text reaches the page through textContent alone: Plotly would read tags in it.

const byId = (id) => document.getElementById(id);
const unpack = (text) => new Float32Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
const content = JSON.parse(byId("content").textContent, (_, value) => (value?.float32 === undefined ? value : unpack(value.float32)));
const state = { colouring: content.colourings[0], stage: "noisy", selected: null, marks: true };
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1d2329" };
const FAINT = "#dfe2e5";
const config = (buttons) => ({ responsive: true, displaylogo: false, displayModeBar: buttons.length > 0, modeBarButtons: [buttons] });
const rounded = (value, span) => value.toLocaleString("en", { maximumFractionDigits: Math.min(20, Math.max(0, 3 - Math.ceil(Math.log10(span)))), useGrouping: false });

function element(tag, properties, style = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  return made;
}

// Plotly draws fastest from numbers on a scale, so each category, and "missing", becomes a step of one.
function paint(values) {
  const { categories, scale } = state.colouring;
  if (categories) {
    const steps = categories.length < 2 ? [categories[0], categories[0]] : categories;
    const colorscale = steps.map(([, colour], place) => [place / (steps.length - 1), colour]);
    return { color: values, cmin: 0, cmax: steps.length - 1, colorscale };
  }
  const stops = scale.map((colour, place) => [0.5 + place / (2 * (scale.length - 1)), colour]);
  const color = values.map((value) => (Number.isNaN(value) ? -1 : Math.min(1, Math.max(0, value))));
  return { color, cmin: -1, cmax: 1, colorscale: [[0, content.grey], ...stops] };
}

function svgPath(x, y) {
  const step = (value, place) => `${place === 0 || Number.isNaN(x[place - 1]) ? "M" : "L"}${value},${y[place]}`;
  return Array.from(x, (value, place) => (Number.isNaN(value) ? "" : step(value, place))).join("");
}

function drawMap() {
  const [x, y] = content.map;
  const { categories, values } = state.colouring;
  const marker = { ...paint(values), size: Math.min(9, Math.max(2, 40 / x.length ** 0.27)) };
  if (categories?.some(([, , symbol]) => symbol !== "circle")) marker.symbol = Array.from(values, (code) => categories[code][2]);
  const points = {
    type: "scattergl", mode: "markers", x, y, marker, hoverinfo: "none", showlegend: false,
    selectedpoints: state.selected, unselected: { marker: { color: FAINT, opacity: 0.5 } },
  };
  const shapes = content.marks.map(({ name, line, colour, is_dashed, width }) => ({
    type: "path", path: svgPath(...line), name, showlegend: true, visible: state.marks,
    line: { color: colour, width: 1.3 * width, dash: is_dashed ? "5px,3px" : "solid" },
  }));
  const layout = {
    shapes, font: FONT, margin: { l: 0, r: 0, t: 28, b: 4 }, dragmode: "lasso", hovermode: "closest", uirevision: "kept",
    xaxis: { visible: false }, yaxis: { visible: false, scaleanchor: "x" },
    showlegend: true, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    ...(state.lasso ? {} : { selections: [] }),
  };
  return Plotly.react("map", [points], layout, config(["lasso2d", "pan2d", "zoom2d", "resetScale2d", "toImage"]));
}

// The 3-D view holds the first of the map's points, which come in random order.
function drawInput() {
  const columns = content.solid[state.stage];
  const everyone = Array.from(columns[0].keys());
  const chosen = new Set(state.selected ?? everyone);
  const size = Math.min(4, Math.max(1.6, 20 / everyone.length ** 0.27));
  const trace = (places, marker) => {
    const pick = (values) => Float32Array.from(places, (place) => values[place]);
    const [x, y, z] = columns.map(pick);
    return { type: "scatter3d", mode: "markers", x, y, z, hoverinfo: "skip", marker: marker(pick) };
  };
  const lit = trace(everyone.filter((place) => chosen.has(place)), (pick) => ({ ...paint(pick(state.colouring.values)), size: state.selected ? 1.3 * size : size }));
  const rest = trace(everyone.filter((place) => !chosen.has(place)), () => ({ color: "#aab1b8", opacity: 0.2, size: 0.8 * size }));
  const [x, y, z] = content.solid.extent;
  const axis = (extent) => ({ visible: false, range: [-0.52 * extent, 0.52 * extent] });
  const reach = 1.25 * Math.hypot(x, y, z);
  const camera = { eye: { x: 0.45 * reach, y: -0.8 * reach, z: 0.4 * reach } };
  const scene = { xaxis: axis(x), yaxis: axis(y), zaxis: axis(z), aspectmode: "manual", aspectratio: { x, y, z }, camera, uirevision: "kept" };
  return Plotly.react("input", [lit, rest], { margin: { l: 0, r: 0, t: 0, b: 0 }, showlegend: false, scene }, config(["resetCameraDefault3d", "toImage"]));
}

function drawKey() {
  const { categories, values, scale, low, span } = state.colouring;
  if (!categories) {
    const bar = element("span", { className: "bar" }, { background: `linear-gradient(to right, ${scale})` });
    return byId("key").replaceChildren(rounded(low, span), bar, rounded(low + span, span));
  }
  const buttons = categories.map(([name, colour, symbol], code) => {
    const members = () => Array.from(values.keys()).filter((place) => values[place] === code);
    const button = element("button", { title: name, hidden: !values.includes(code), onclick: () => select(members()) });
    button.append(element("span", { className: `swatch ${symbol}` }, { background: colour }), name);
    return button;
  });
  byId("key").replaceChildren(...buttons.slice(1), buttons[0]);
}

function select(places, lasso = false) {
  Object.assign(state, { selected: places?.length ? places : null, lasso });
  byId("selection").textContent = state.selected ? `${places.length.toLocaleString("en")} selected` : "";
  byId("clear").hidden = !state.selected;
  if (!lasso) drawMap();
  drawInput();
}

function showTip({ points: [{ pointIndex }], event }) {
  const { name, values, categories, low, span } = state.colouring;
  const value = values[pointIndex];
  const shown = categories ? categories[value][0] : Number.isNaN(value) ? "missing" : rounded(low + span * value, span);
  const textContent = `${content.names?.[pointIndex] ?? `row ${content.rows[pointIndex]}`}\n${name}: ${shown}`;
  Object.assign(byId("tip"), { textContent, hidden: false });
  Object.assign(byId("tip").style, { left: `${event.clientX + 14}px`, top: `${event.clientY + 14}px` });
}

function drawChart(id, traces, xaxis, yaxis, more = {}) {
  const axis = ({ text, ...rest }) => ({ title: { text, standoff: 6 }, zeroline: false, showline: true, linecolor: "#c6ccd2", gridcolor: "#f0f2f4", fixedrange: true, automargin: true, ...rest });
  const layout = { font: FONT, margin: { l: 44, r: 8, t: 10, b: 38 }, xaxis: axis(xaxis), yaxis: axis(yaxis), ...more };
  return Plotly.newPlot(id, traces, layout, config([]));
}

function drawDiagram(space) {
  const groups = content.diagrams[space];
  const top = 1.08 * Math.max(0, ...groups.map(({ y }) => Math.max(...y))) || 1;
  const traces = groups.map(({ name, x, y, colour }) => ({ name, x, y, mode: "markers", marker: { color: colour, size: colour === content.grey ? 5 : 9 } }));
  const diagonal = { x: [0, top], y: [0, top], mode: "lines", line: { color: content.grey, width: 1 }, showlegend: false, hoverinfo: "skip" };
  const legend = { x: 1, xanchor: "right", y: 0.02, yanchor: "bottom", bgcolor: "rgba(0,0,0,0)" };
  return drawChart(`diagram-${space}`, [diagonal, ...traces], { text: "birth", range: [0, top] }, { text: "death", range: [0, top] }, { showlegend: true, legend });
}

function drawDistances() {
  const { x, y, colour } = content.distances;
  const trace = { x, y, mode: "markers", hoverinfo: "skip", marker: { color: colour, size: 3, opacity: 0.3 } };
  return drawChart("distances", [trace], { text: "in the data", rangemode: "tozero" }, { text: "in the map", rangemode: "tozero" });
}

function drawHistory() {
  const traces = content.loss.curves.map(({ name, x, y, colour }) => ({ name, x, y, mode: "lines", line: { color: colour, width: 1.5 } }));
  const legend = { orientation: "h", y: 1, yanchor: "bottom" };
  return traces.length && drawChart("history", traces, { text: "step" }, { text: content.loss.label, type: content.loss.scale, minorloglabels: "none" }, { showlegend: true, legend });
}

function connectControls() {
  byId("colouring").append(...content.colourings.map(({ name }) => element("option", { textContent: name })));
  byId("colouring").onchange = ({ target }) => {
    state.colouring = content.colourings[target.selectedIndex];
    drawKey();
    drawMap();
    drawInput();
  };
  byId("marks")?.addEventListener("change", ({ target }) => {
    state.marks = target.checked;
    drawMap();
  });
  for (const choice of document.getElementsByName("stage")) {
    choice.onchange = () => {
      state.stage = choice.value;
      drawInput();
    };
  }
  byId("clear").onclick = () => select(null);
  byId("map").on("plotly_selected", (found) => found?.lassoPoints && select(found.points.map((point) => point.pointIndex), true));
  byId("map").on("plotly_deselect", () => select(null));
  byId("map").on("plotly_hover", showTip);
  byId("map").on("plotly_unhover", () => (byId("tip").hidden = true));
}

drawKey();
Promise.all([drawMap(), drawInput(), drawDiagram("data"), drawDiagram("map"), drawDistances(), drawHistory()]).then(() => {
  connectControls();
  document.body.dataset.drawn = "";
});
