// The key under the map. Its swatches are canvases, because a printer may leave out backgrounds.

const MOST_KEY_ENTRIES = 300;
const FOLDED_KEY = { narrow: 12, wide: 30 }; // entries, until the reader asks for the rest

function smallCanvas(width, paint, className = "") {
  const canvas = element("canvas", { width, height: 36, className });
  paint(canvas.getContext("2d"));
  return canvas;
}

// The categories that have points, each with how many there are, are visible and are selected.
function keyEntries() {
  const { categories, values } = state.colouring;
  const entries = categories.map((category, code) => ({ ...category, code, count: 0, visible: 0, selected: 0 }));
  values.forEach((code, point) => {
    entries[code].count += 1;
    entries[code].visible += isVisible(point);
    entries[code].selected += isSelected(point);
  });
  return entries.filter(({ count }) => count);
}

function scaleEnds() {
  const { low, high, ends } = state.colouring;
  return [low, high].map((limit, end) => formatted(limit, high - low) + (ends ? `: ${ends[end]}` : ""));
}

// What the pale, the grey and the small points are, where the categories or the scale do not say.
function otherPoints() {
  const { categories, values, blank = "missing" } = state.colouring;
  const grey = { colour: content.grey, symbol: "circle" };
  const pale = [fadesOthers() && "not selected", values.length < POINTS && "not checked"].filter(Boolean);
  return [
    !categories && values.some((value, point) => Number.isNaN(value) && isVisible(point)) && { ...grey, name: blank },
    pale.length && { ...FAINT, name: pale.join(", or ") },
    state.selected && !fadesOthers() && { ...grey, size: SMALL / 2, name: "smaller points are not selected" },
  ].filter(Boolean);
}

function clickKey({ code, visible, selected }, event) {
  const isMember = (point) => state.colouring.values[point] === code;
  const isChosen = selected === visible;
  if (!visible) return act({ hidden: pointsWhere((point) => !isVisible(point) && !isMember(point)) });
  if (event.altKey) {
    const hidden = pointsWhere((point) => !isVisible(point) || isMember(point));
    return act({ ...selection((point) => isSelected(point) && !isMember(point)), hidden });
  }
  // A finger has no Shift, so its taps always add.
  if (event.shiftKey || event.ctrlKey || event.metaKey || event.pointerType === "touch") {
    return act(selection((point) => (isMember(point) ? !isChosen : isSelected(point))));
  }
  const isAlone = isChosen && !pointsWhere((point) => isSelected(point) && !isMember(point));
  return act(selection((point) => !isAlone && isMember(point)));
}

function keyButton(entry) {
  const swatch = smallCanvas(36, (pen) => paintSwatch(pen, entry, 18, 19, 15));
  const properties = { title: `${counted(entry.count)} points`, className: entry.visible ? "" : "is-hidden" };
  const button = element("button", { ...properties, onclick: (event) => clickKey(entry, event) }, swatch, entry.name);
  button.setAttribute("aria-pressed", entry.visible > 0 && entry.selected === entry.visible);
  return button;
}

function drawKey() {
  const { categories, scale, meaning } = state.colouring;
  const key = byId("key");
  byId("meaning").textContent = meaning;
  if (!categories) {
    const [low, high] = scaleEnds();
    return key.replaceChildren(low, smallCanvas(256, (pen) => paintScale(pen, scale, 0, 0, 256, 36), "bar"), high);
  }
  const entries = keyEntries();
  const listed = entries.filter(({ colour }, place) => colour !== content.grey || place < MOST_KEY_ENTRIES);
  const fit = key.clientWidth < 500 ? FOLDED_KEY.narrow : FOLDED_KEY.wide;
  const buttons = listed.map((entry, place) => Object.assign(keyButton(entry), { hidden: place >= fit && !state.isKeyOpen }));
  const fold = element("button", { className: "link", onclick: () => update({ isKeyOpen: !state.isKeyOpen }) });
  fold.textContent = state.isKeyOpen ? "Show fewer" : `Show ${counted(entries.length - fit)} more`;
  const unlisted = state.isKeyOpen && listed.length < entries.length ? [`and ${counted(entries.length - listed.length)} more`] : [];
  const focused = Array.from(key.children).indexOf(document.activeElement);
  key.replaceChildren(...buttons, ...unlisted, ...(entries.length > fit ? [fold] : []));
  return key.children[focused]?.focus({ preventScroll: true });
}

// A line of the mark's kind, heavy enough to be seen alone.
const paintLineSample = (pen, mark, x, y, length, pixel) => paintLine(pen, { ...mark, opacity: Math.max(mark.opacity, 0.6), width: Math.max(mark.width, 0.9) }, [x, x + length], [y, y], pixel);

function drawLineKey() {
  const entry = (mark) => element("span", {}, smallCanvas(96, (pen) => paintLineSample(pen, mark, 0, 18, 96, 3)), mark.name);
  byId("lines").replaceChildren(...shownMarks().map(entry));
}

function drawOtherPoints() {
  const entry = (style) => element("span", {}, smallCanvas(36, (pen) => paintSwatch(pen, style, 18, 19, 15 * (style.size ?? 1))), style.name);
  byId("other-points").replaceChildren(...otherPoints().map(entry));
}

watch(["colouring", "selected", "hidden", "isKeyOpen"], drawKey);
watch(["colouring", "selected", "hidden"], drawOtherPoints);
watch(["marks", "path", "finding", "loop", "hidden"], drawLineKey);
