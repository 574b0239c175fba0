// The map as it is shown, with its key, for a paper.

const PICTURE_SIDE = 2400; // 8 inches at 300 dots to the inch
const PICTURE_PIXEL = 4; // the size of one of the page's pixels
const KEY_FONT = "52px system-ui, sans-serif";
const KEY_LINE = 76;
const KEY_SAMPLE = 130; // the room before a line's text
const KEY_BAR = 700;
const KEY_LINES_IN_COLUMN = 28;
const MOST_KEY_TEXT = 1300; // a longer text is broken into lines
const MOST_LINES_OF_A_NAME = 6;

// Each line has a `text`, and may `paint` a sample at its start.
function pictureKey(outliers, remarks) {
  const { name, categories, scale } = state.colouring;
  const swatch = (text, style) => ({ text, paint: (pen, x, y) => paintSwatch(pen, style, x + KEY_SAMPLE / 2, y, 22 * (style.size ?? 1)) });
  const lines = [{ text: name, isTitle: true }];
  if (categories) {
    const entries = keyEntries().filter(({ visible, selected }) => (state.selected ? selected : visible));
    const others = entries.filter(({ colour }) => colour === content.grey);
    lines.push(...entries.filter((entry) => !others.includes(entry)).map((entry) => swatch(entry.name, entry)));
    if (others.length) lines.push(swatch(others.length === 1 ? others[0].name : `${counted(others.length)} others`, others[0]));
  } else {
    lines.push({ scale }, { ends: scaleEnds() });
  }
  lines.push(...otherPoints().map((style) => swatch(style.name, style)));
  const sample = (mark) => (pen, x, y) => paintLineSample(pen, mark, x, y, 0.85 * KEY_SAMPLE, PICTURE_PIXEL);
  lines.push(...shownMarks().map((mark) => ({ text: mark.name, paint: sample(mark) })));
  if (outliers) lines.push({ text: outliersText(outliers), paint: (pen, x, y) => paintRing(pen, "diamond", x + KEY_SAMPLE / 2, y, 24) });
  lines.push(...remarks.map((text) => ({ text })));
  if (POINTS < content.rowCount) lines.push({ text: `A sample of ${counted(POINTS)} rows is drawn, of ${counted(content.rowCount)}.` });
  return lines;
}

// The lines of a text that each fit in `width`, broken between words where it can be.
function wrapped(ruler, text, width) {
  const lines = [""];
  const fits = (line) => ruler.measureText(line).width <= width;
  for (const piece of text.split(/(?<=\s)/).flatMap((word) => (fits(word) ? word : Array.from(word)))) {
    if (fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  // Long names often differ only at their ends.
  return lines.length > MOST_LINES_OF_A_NAME ? [...lines.slice(0, MOST_LINES_OF_A_NAME - 2), "…", lines.at(-1)] : lines;
}

function paintKeyLine(pen, { text, isTitle, isIndented, paint, scale, ends }, x, y, width) {
  if (scale) paintScale(pen, scale, x, y - KEY_LINE / 3, width, KEY_LINE / 1.5);
  paint?.(pen, x, y);
  Object.assign(pen, { font: `${isTitle ? "bold " : ""}${KEY_FONT}`, fillStyle: content.ink, textBaseline: "middle" });
  if (text !== undefined) pen.fillText(text, x + (isIndented ? KEY_SAMPLE : 0), y);
  if (ends) {
    pen.fillText(ends[0], x, y);
    pen.fillText(ends[1], x + width - pen.measureText(ends[1]).width, y);
  }
}

function savePicture() {
  // The whole map takes its own shape, within reason. A part of it keeps the shape that it has on the page.
  const shape = state.window === WHOLE_MAP ? clamp(frameHeight / frameWidth, 0.4, 1.5) : mapCanvas.height / mapCanvas.width;
  const map = element("canvas", { width: PICTURE_SIDE, height: Math.round(PICTURE_SIDE * shape) });
  const ruler = map.getContext("2d");
  const { pixels, outliers } = paintMap(ruler, PICTURE_PIXEL, POINTS);
  if (state.window !== WHOLE_MAP) {
    Object.assign(ruler, { strokeStyle: content.ink, lineWidth: 2 * PICTURE_PIXEL });
    ruler.strokeRect(0, 0, map.width, map.height);
  }
  ruler.font = `bold ${KEY_FONT}`;
  const textWidth = (text) => ruler.measureText(text).width;
  const lines = pictureKey(outliers, caveats(map, pixels)).flatMap((line) => {
    if (line.text === undefined) return line;
    return wrapped(ruler, line.text, MOST_KEY_TEXT).map((text, place) => ({ ...line, text, isIndented: Boolean(line.paint), paint: place ? null : line.paint }));
  });
  const width = Math.max(...lines.map(({ text = "", ends }) => (ends ? Math.max(KEY_BAR, KEY_LINE + textWidth(ends.join(""))) : KEY_SAMPLE + textWidth(text))));
  const columns = Math.ceil(lines.length / KEY_LINES_IN_COLUMN);
  const rows = Math.ceil(lines.length / columns);
  const picture = element("canvas", { width: map.width + columns * (width + KEY_LINE), height: Math.max(map.height, (rows + 1) * KEY_LINE) });
  const pen = picture.getContext("2d");
  pen.fillStyle = "white";
  pen.fillRect(0, 0, picture.width, picture.height);
  pen.drawImage(map, 0, Math.round((picture.height - map.height) / 2));
  lines.forEach((line, place) => {
    const x = map.width + KEY_LINE / 2 + Math.floor(place / rows) * (width + KEY_LINE);
    paintKeyLine(pen, line, x, picture.height / 2 + ((place % rows) - (rows - 1) / 2) * KEY_LINE, width);
  });
  picture.toBlob((blob) => download(blob, "map.png"));
}

byId("save-picture").onclick = savePicture;
