// What is under the pointer, and telling a drag from a click.

const HOVER_REACH = { mouse: 9, touch: 22 };
const DRAG_START = 4; // a hand moves less than this many pixels in a click

function showTip(text, { clientX, clientY }) {
  const tip = Object.assign(byId("tip"), { textContent: text, hidden: false });
  const { clientWidth, clientHeight } = document.documentElement;
  const beside = (at, size, room) => Math.max(0, at + 14 + size <= room ? at + 14 : at - 14 - size);
  byId("ring").hidden = true;
  tip.style.left = `${beside(clientX, tip.offsetWidth, clientWidth)}px`;
  tip.style.top = `${beside(clientY, tip.offsetHeight, clientHeight)}px`;
}

function hideTip() {
  for (const id of ["tip", "ring"]) byId(id).hidden = true;
}

function description(point) {
  const colourings = new Set([state.colouring, content.colourings[0]]);
  return [nameOf(point), ...Array.from(colourings, (one) => `${one.name}: ${valueOf(one, point)}`)].join("\n");
}

// Names the nearest of the points at `xs` and `ys`, and says whether there was one.
function describePoint(canvas, [xs, ys], event) {
  const [x, y] = pixelAt(canvas, event);
  let least = ((HOVER_REACH[event.pointerType] ?? HOVER_REACH.mouse) * devicePixelRatio) ** 2;
  let nearest = null;
  for (let point = 0; point < xs.length; point++) {
    const squared = (xs[point] - x) ** 2 + (ys[point] - y) ** 2;
    if (squared <= least && isVisible(point)) [least, nearest] = [squared, point];
  }
  if (nearest === null) {
    hideTip();
    return false;
  }
  showTip(description(nearest), event);
  return true;
}

// `startDrag` gets the event that began a drag, and returns its `move`, `end` and `cancel`, or null to leave it be.
function connectPointer(canvas, { positions, startDrag, clickNothing, zoom }) {
  let press = null;
  let drag = null;
  const release = () => ([press, drag] = [null, null]);
  canvas.onpointerdown = (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    press = event;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!event.isPrimary) return;
    if (!press) return void describePoint(canvas, positions(), event);
    if (!drag && Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) < DRAG_START) return;
    hideTip();
    drag ??= startDrag(press) ?? {};
    drag.move?.(event);
  };
  canvas.onpointerup = (event) => {
    if (!event.isPrimary) return;
    if (drag) drag.end?.();
    else if (press && !describePoint(canvas, positions(), event)) clickNothing?.(event);
    release();
  };
  canvas.onpointercancel = () => {
    drag?.cancel?.();
    release();
  };
  canvas.onpointerleave = (event) => void (event.pointerType === "touch" || hideTip());
  // The wheel alone scrolls the page. A trackpad's pinch comes as a wheel with Ctrl.
  canvas.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), pixelAt(canvas, event));
  };
}

addEventListener("scroll", hideTip, { passive: true });
addEventListener("pointerdown", hideTip);
