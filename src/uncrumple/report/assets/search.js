// Finding rows by their names.

const MOST_MISSED = 10;
const LONGEST_QUOTE = 120;
const SEPARATORS = [/^$/, /\t/, /[,;\t]/, /[,;\s]/]; // the first takes the query whole, as a name may hold any of the others

const plain = (text) => text.normalize("NFC").trim().toLowerCase();
const shortened = (text) => (text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE / 2)}…${text.slice(-LONGEST_QUOTE / 2)}` : text);
const foundText = (points) => (points.length === 1 ? shortened(nameOf(points[0])) : `${counted(points.length)} rows`);

// The rows that have one of a list of names, and a sentence about them. The list is split in the way that finds most.
function namedInList(query, names) {
  const known = new Set(names);
  const spellings = (term) => [plain(term), `row ${plain(term)}`];
  const isKnown = (term) => spellings(term).some((name) => known.has(name));
  const lists = SEPARATORS.map((separator) => Array.from(new Set(query.split(separator).map((term) => term.trim()).filter(Boolean))));
  const terms = lists.find((list) => list.every(isKnown)) ?? lists.reduce((best, list) => (list.filter(isKnown).length > best.filter(isKnown).length ? list : best));
  const wanted = new Set(terms.flatMap(spellings));
  const points = everyPoint.filter((point) => wanted.has(names[point]));
  const missed = terms.filter((term) => !isKnown(term));
  const more = missed.length > MOST_MISSED ? ` and ${counted(missed.length - MOST_MISSED)} more` : "";
  return { points, text: `Found ${foundText(points)}.${missed.length ? ` Not found: ${missed.slice(0, MOST_MISSED).map(shortened).join(", ")}${more}.` : ""}` };
}

// The rows with the text within their names. A number is taken whole, so 4 is not within 14.
function namedInPart(query, names) {
  const text = plain(query);
  const pattern = new RegExp(`${/^\d/.test(text) ? "(?<!\\d)" : ""}${text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")}${/\d$/.test(text) ? "(?!\\d)" : ""}`);
  const points = everyPoint.filter((point) => pattern.test(names[point]));
  return { points, text: `No row has that very name. It is within the ${points.length === 1 ? "name" : "names of"} ${foundText(points)}.` };
}

function findRows() {
  const query = byId("query").value;
  if (!plain(query)) return;
  const names = Array.from(everyPoint, (point) => plain(nameOf(point)));
  const found = [namedInList(query, names), namedInPart(query, names)].find(({ points }) => points.length);
  if (found) act(spotlight(found.points));
  byId("matches").textContent = found?.text ?? "No row on this page has that name.";
}

watch(["selected", "hidden"], () => (byId("matches").textContent = ""));
byId("find").onclick = findRows;
byId("query").onkeydown = ({ key }) => void (key === "Enter" && findRows());
// The field would join a pasted column's lines with spaces, which names may hold.
byId("query").onpaste = (event) => {
  const { target, clipboardData } = event;
  target.setRangeText(clipboardData.getData("text/plain").replace(/[\r\n]+/g, "\t"), target.selectionStart, target.selectionEnd, "end");
  event.preventDefault();
};
