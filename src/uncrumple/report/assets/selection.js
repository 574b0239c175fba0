// What people do with a selection: take its names, and see which columns set it apart.

const MOST_LISTED_NAMES = 1000;
const MOST_APART = 8;
const MISSING_LEVEL = 255;
const columnColourings = new Map();

const inRowOrder = everyPoint.slice().sort((a, b) => content.rows[a] - content.rows[b]);
const selectedPoints = () => (state.selected ? Array.from(inRowOrder.filter(isSelected)) : []);

// A spreadsheet would run text that begins like a formula.
const inert = (text) => (/^\s*[=+\-@]./s.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text);
const listedNames = (points) => points.map((point) => String(content.names?.[point] ?? content.rows[point]).replace(/[\t\r\n]+/g, " "));

function selectionCsv() {
  const quoted = (text) => `"${inert(text).replaceAll('"', '""')}"`;
  const labels = content.colourings.filter(({ role }) => role === "label");
  const cell = ({ categories, values }, point) => {
    if (!categories) return Number.isNaN(values[point]) ? "" : values[point];
    return categories[values[point]] === categories.at(-1) && categories.at(-1).name === "missing" ? "" : quoted(categories[values[point]].name);
  };
  const header = [content.names ? "name" : "row", ...labels.map(({ name }) => name)].map(quoted);
  const line = (point) => [content.names ? quoted(content.names[point]) : content.rows[point], ...labels.map((label) => cell(label, point))];
  // The byte order mark tells Excel that this is UTF-8.
  return `\ufeff${[header, ...selectedPoints().map(line)].map((cells) => `${cells.join(",")}\r\n`).join("")}`;
}

// The clipboard's newer interface is closed to a notebook that is served over plain HTTP.
function copyNames() {
  const fill = (event) => {
    const names = listedNames(selectedPoints());
    event.clipboardData.setData("text/plain", names.join("\n"));
    // A spreadsheet takes this version, whose cells are marked as text, and so reads no formula or date into them.
    const row = (name) => `<tr><td style='mso-number-format:"\\@"' sdnum="1033;0;@">${element("td", {}, name).innerHTML}</td></tr>`;
    if (content.names) event.clipboardData.setData("text/html", `<table>${names.map(row).join("")}</table>`);
    event.preventDefault();
  };
  byId("names").select();
  document.addEventListener("copy", fill);
  document.execCommand("copy");
  document.removeEventListener("copy", fill);
}

// Each point's level in a column, and the levels' rising values.
function columnOf(column) {
  const { codes, levels, starts, count } = content.columns;
  return { codes: codes.subarray(column * count, (column + 1) * count), levels: levels.subarray(starts[column], starts[column + 1]) };
}

function columnColouring(column) {
  if (!columnColourings.has(column)) {
    const { codes, levels } = columnOf(column);
    const { names, scale, count } = content.columns;
    const values = Float64Array.from(everyPoint, (point) => levels[codes[point]] ?? NaN);
    const words = { meaning: "Values are rounded to 255 quantiles.", blank: count < POINTS ? "missing, or outside the sample that has values" : "missing" };
    columnColourings.set(column, { name: names[column], role: "column", values, scale, low: levels[0], high: levels.at(-1), ...words });
  }
  return columnColourings.get(column);
}

// The means inside and outside the selection, and Mann and Whitney's U as a share of all pairs. Ties count half.
function compareColumn(column) {
  const { codes, levels } = columnOf(column);
  const here = new Float64Array(MISSING_LEVEL + 1);
  const elsewhere = new Float64Array(MISSING_LEVEL + 1);
  const { selected, hidden } = state;
  for (let point = 0; point < codes.length; point++) {
    if (selected[point]) here[codes[point]] += 1;
    else if (!hidden?.[point]) elsewhere[codes[point]] += 1;
  }
  const total = (counts) => levels.reduce((sum, _, level) => sum + counts[level], 0);
  const mean = (counts) => levels.reduce((sum, value, level) => sum + value * counts[level], 0) / total(counts);
  let lower = 0;
  let wins = 0;
  levels.forEach((_, level) => {
    wins += here[level] * (lower + elsewhere[level] / 2);
    lower += elsewhere[level];
  });
  return { column, auc: wins / (total(here) * total(elsewhere)), means: [mean(here), mean(elsewhere)], span: levels.at(-1) - levels[0] };
}

function apartRow({ column, auc, means, span }) {
  const onclick = () => act({ colouring: columnColouring(column) });
  const name = element("button", { className: "link", onclick }, `${auc > 0.5 ? "↑" : "↓"}\u00a0${content.columns.names[column]}`);
  const numbers = [...means.map((mean) => formatted(mean, span, 3)), auc.toFixed(2)];
  return element("tr", {}, element("td", {}, name), ...numbers.map((text) => element("td", { className: "number" }, text)));
}

function drawSelection() {
  const points = selectedPoints();
  byId("selection").textContent = points.length ? `${counted(points.length)} selected` : "Nothing selected";
  byId("selection-card").hidden = !points.length;
  const more = points.length > MOST_LISTED_NAMES ? "\n… Copy or save for all of them." : "";
  byId("names").value = listedNames(points.slice(0, MOST_LISTED_NAMES)).join("\n") + more;
  const strength = ({ auc }) => Math.abs(auc - 0.5);
  const compared = points.length ? content.columns.names.map((_, column) => compareColumn(column)) : [];
  const apart = compared.filter((one) => strength(one) > 0).sort((a, b) => strength(b) - strength(a));
  byId("apart").tBodies[0].replaceChildren(...apart.slice(0, MOST_APART).map(apartRow));
  byId("apart").hidden = !apart.length;
  byId("not-compared").hidden = apart.length > 0;
}

watch(["selected", "hidden"], drawSelection);
byId("copy").onclick = copyNames;
byId("save-names").onclick = () => download(new Blob([selectionCsv()], { type: "text/csv" }), "selection.csv");
