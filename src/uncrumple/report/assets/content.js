// The page's data, and small helpers. All the scripts are joined into one module.
// Users' text reaches the page through textContent and fillText alone, so it is never read as markup.

const byId = (id) => document.getElementById(id);
const all = (selector) => Array.from(document.querySelectorAll(selector));
const counted = (number) => number.toLocaleString("en");
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const median = (values) => Float64Array.from(values).sort()[values.length >> 1];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function inflate({ dtype, deflated }) {
  const text = atob(deflated);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const Type = { uint8: Uint8Array, float32: Float32Array, float64: Float64Array }[dtype];
  return new Type(await new Response(stream).arrayBuffer());
}

const arrays = [];
const content = JSON.parse(byId("content").textContent, function (key, value) {
  if (value?.deflated !== undefined) arrays.push(inflate(value).then((array) => (this[key] = array)));
  return value;
});
await Promise.all(arrays);

const POINTS = content.rows.length;
const everyPoint = Uint32Array.from(content.rows.keys());
const nameOf = (point) => content.names?.[point] ?? `row ${content.rows[point]}`;

// Whole numbers in full; others to `digits`, and to more where they lie close together far from zero.
function formatted(value, span, digits = 4) {
  if (Number.isNaN(value)) return "missing";
  if (Number.isInteger(value)) return String(value);
  const shared = span > 0 ? Math.max(0, Math.floor(Math.log10(Math.abs(value) / span))) : 0;
  const whole = Math.ceil(Math.log10(Math.abs(value)));
  const rounded = Number(value.toPrecision(clamp(Math.max(digits + shared, whole), 1, 15)));
  return Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
}

function valueOf({ categories, values, low, high }, point) {
  if (point >= values.length) return "not checked";
  return categories ? categories[values[point]].name : formatted(values[point], high - low);
}

function download(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
