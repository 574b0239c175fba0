// What the pointer does on the two canvases, from the keyboard. Everything else is a button.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_KEYS = { "+": 1, "=": 1, "-": -1 };
const KEY_STEP = 30; // as a drag of so many pixels
let namedPoint = null;

// Names and rings the next or the previous of the selected points in view, or of all in view.
function nameAnother(step) {
  const points = inRowOrder.filter((point) => isInView(point) && (!state.selected || isSelected(point)));
  if (!points.length) return;
  const at = points.indexOf(namedPoint);
  namedPoint = points.at((at < 0 ? Math.min(step, 0) : at + step) % points.length);
  const box = mapCanvas.getBoundingClientRect();
  const [x, y] = mapPixels.map((pixels) => (pixels[namedPoint] * box.width) / mapCanvas.width);
  showTip(description(namedPoint), { clientX: box.left + x, clientY: box.top + y });
  Object.assign(byId("ring"), { hidden: false }).style.translate = `${box.left + x}px ${box.top + y}px`;
}

// `actionFor` gives what a key does, or nothing for one that is left to the browser.
function connectKeys(canvas, actionFor) {
  canvas.onblur = hideTip;
  canvas.onkeydown = (event) => {
    const action = event.ctrlKey || event.metaKey || event.altKey ? null : actionFor(event, ARROWS[event.key]?.map((sign) => KEY_STEP * sign));
    if (!action) return;
    event.preventDefault();
    hideTip();
    action();
  };
}

connectKeys(mapCanvas, ({ key, shiftKey }, drag) => {
  if (drag) return () => (IS_SOLID && !shiftKey ? mapTurner()(...drag) : mapPanner()(-drag[0], -drag[1]));
  if (ZOOM_KEYS[key]) return () => stepZoom(ZOOM_KEYS[key]);
  return { 0: fitMap, enter: () => act(selection(isInView)), n: () => nameAnother(1), p: () => nameAnother(-1) }[key.toLowerCase()];
});
connectKeys(cloudCanvas, ({ key }, drag) => {
  if (drag) return () => cloudTurner()(...drag);
  return ZOOM_KEYS[key] && (() => zoomCloud(ZOOM_STEP ** ZOOM_KEYS[key]));
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape") clearSelection();
  if (event.target === byId("query")) return;
  if (event.key === "z" && (event.ctrlKey || event.metaKey)) undo();
  if (event.key === "/") {
    event.preventDefault();
    byId("query").select();
  }
});
