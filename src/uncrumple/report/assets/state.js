// The one state. Every view and every control is drawn from it, and changes it only through `update`.

const MOST_UNDOS = 50;
const WHOLE_MAP = { zoom: 1, x: 0, y: 0 };
const FRONT = { yaw: 0, pitch: 0 };
const IS_SOLID = content.map.length > 2;
const NO_SELECTION = { selected: null, outline: null, finding: null, loop: null };

let state = {
  colouring: content.colourings[0],
  ownColouring: content.colourings[0], // the reader's choice, which comes back after a sentence has shown another
  stage: "noisy",
  marks: content.showsMarks,
  path: false,
  ...NO_SELECTION, // `selected` and `hidden` have a 1 or a 0 for each point, or are null for none
  hidden: null,
  tool: IS_SOLID ? "turn" : null,
  turn: FRONT, // of a map in three dimensions
  annotate: content.colourings[0].role === "data_groups",
  isKeyOpen: false,
  window: WHOLE_MAP,
  camera: { yaw: -0.45, pitch: 0.35, zoom: 1 },
  earlier: [],
};
let drawnState = {};
const views = [];

// `draw` is called, with the state that was drawn before, whenever one of these parts has changed.
function watch(parts, draw) {
  views.push({ parts, draw });
}

function render() {
  const before = drawnState;
  drawnState = state;
  for (const { parts, draw } of views) {
    if (parts.some((part) => state[part] !== before[part])) draw(before);
  }
}

function update(change) {
  state = { ...state, ...change };
  render();
}

// A change that Undo takes back.
function act(change) {
  const before = Object.fromEntries(Object.keys(change).map((part) => [part, state[part]]));
  update({ ...change, earlier: [...state.earlier.slice(1 - MOST_UNDOS), before] });
}

function undo() {
  if (state.earlier.length) update({ ...state.earlier.at(-1), earlier: state.earlier.slice(0, -1) });
}

function pointsWhere(test) {
  const mask = new Uint8Array(POINTS);
  for (let point = 0; point < POINTS; point++) mask[point] = test(point) ? 1 : 0;
  return mask.includes(1) ? mask : null;
}

const isVisible = (point) => !state.hidden?.[point];
const isSelected = (point) => Boolean(state.selected?.[point]);
const selection = (test) => ({ ...NO_SELECTION, selected: pointsWhere((point) => isVisible(point) && test(point)) });

// These very points, brought into view wherever the reader has been.
function spotlight(points) {
  const chosen = new Set(points);
  return { ...NO_SELECTION, selected: pointsWhere((point) => chosen.has(point)), hidden: null, window: WHOLE_MAP, turn: FRONT };
}

function clearSelection() {
  if (state.selected || state.finding !== null) act({ ...NO_SELECTION, colouring: state.ownColouring });
}
