// The controls, the verdict's sentences and the loops' dots; and the start.

const FINDING_COLOURINGS = { neighbors: "neighbors_kept", overlap: "false_neighbors", sound: "false_neighbors", groups: "data_groups", region: "enrichment" };
const colouringFor = (wanted) => content.colourings.find(({ role }) => role === wanted);
const menuColourings = () => Array.from(new Set([...content.colourings, state.ownColouring, state.colouring]));
const bringIntoView = (id) => byId(id).scrollIntoView({ block: "nearest" });

function showFinding(finding, button) {
  if (state.finding === finding) return clearSelection();
  const { kind, points } = content.findings[finding];
  // The columns come in the order of their variance, so the one that dominates is the first.
  const colouring = kind === "column" && content.columns.areMapped ? columnColouring(0) : (colouringFor(FINDING_COLOURINGS[kind]) ?? state.ownColouring);
  act({ ...spotlight(points), finding, colouring });
  button.scrollIntoView({ block: "nearest" }); // from under the selection's card
  return bringIntoView(kind === "distances" && !points.length ? "distances" : "map");
}

function showLoop(loop) {
  if (state.loop === loop) return clearSelection();
  act({ ...spotlight(content.loops[loop].points), loop });
  return bringIntoView("map");
}

function showGap(space, ...sides) {
  const colouring = colouringFor("data_groups") ?? state.ownColouring;
  const sideOf = (point) => (space === "map" ? content.patches[point] - 1 : colouring.values[point]);
  act({ ...spotlight(everyPoint.filter((point) => sides.includes(String(sideOf(point))))), colouring });
  bringIntoView("map");
}

// The groups a level up or down from those on show, or else from the verdict's.
function levelBeside(step) {
  const levels = content.groupLevels.map((level) => level ?? colouringFor("data_groups"));
  return levels[(levels.includes(state.colouring) ? levels.indexOf(state.colouring) : content.groupLevels.indexOf(null)) + step];
}

function showLevel(step) {
  const colouring = levelBeside(step);
  act({ colouring, ownColouring: colouring });
}

function drawControls() {
  const focused = document.activeElement;
  for (const button of all("[data-level]")) button.disabled = !levelBeside(Number(button.dataset.level));
  const menu = menuColourings();
  byId("colouring").replaceChildren(...menu.map(({ name }) => element("option", {}, name)));
  byId("colouring").selectedIndex = menu.indexOf(state.colouring);
  byId("marks").checked = shownMarks().some((mark) => mark !== content.path);
  byId("annotate").checked = state.annotate;
  byId("annotate").disabled = !state.colouring.categories;
  byId("path").checked = state.path;
  for (const choice of all("[name=stage]")) choice.checked = choice.value === state.stage;
  for (const part of ["finding", "loop", "tool"]) {
    for (const button of all(`[data-${part}]`)) button.setAttribute("aria-pressed", button.dataset[part] === String(state[part]));
  }
  mapCanvas.classList.toggle("has-tool", state.tool !== null);
  mapCanvas.classList.toggle("turns", state.tool === "turn");
  mapCanvas.classList.toggle("pans", state.tool === "pan" || state.tool === "turn");
  byId("clear").disabled = !state.selected && state.finding === null;
  byId("hide").disabled = !state.selected;
  byId("show-all").disabled = !state.hidden;
  byId("undo").disabled = !state.earlier.length;
  // A button that has done its work may be disabled, and the keyboard would then start again from the top of the page.
  if (focused?.disabled || focused?.closest("[hidden]")) (focused === byId("hide") ? byId("show-all") : mapCanvas).focus({ preventScroll: true });
}

watch(["colouring", "annotate", "marks", "path", "stage", "finding", "loop", "tool", "selected", "hidden", "earlier"], drawControls);
byId("colouring").onchange = ({ target }) => {
  const colouring = menuColourings()[target.selectedIndex];
  act({ colouring, ownColouring: colouring });
};
byId("marks").onchange = ({ target }) => update({ marks: target.checked, finding: null, loop: null });
byId("annotate").onchange = ({ target }) => update({ annotate: target.checked });
byId("path").onchange = ({ target }) => update({ path: target.checked });
byId("zoom-in").onclick = () => stepZoom(1);
byId("zoom-out").onclick = () => stepZoom(-1);
byId("reset").onclick = fitMap;
byId("clear").onclick = clearSelection;
byId("hide").onclick = () => act({ ...NO_SELECTION, hidden: pointsWhere((point) => isSelected(point) || !isVisible(point)) });
byId("show-all").onclick = () => act({ hidden: null });
byId("undo").onclick = undo;
for (const choice of all("[name=stage]")) choice.onchange = () => update({ stage: choice.value });
for (const button of all("[data-tool]")) button.onclick = () => update({ tool: state.tool === button.dataset.tool ? null : button.dataset.tool });
for (const button of all("[data-finding]")) button.onclick = () => showFinding(Number(button.dataset.finding), button);
for (const button of all("[data-level]")) button.onclick = () => showLevel(Number(button.dataset.level));
for (const button of all("[data-gap]")) button.onclick = () => showGap(...button.dataset.gap.split(" "));
for (const dot of all("[data-loop]")) {
  dot.onclick = () => showLoop(Number(dot.dataset.loop));
  dot.onpointermove = (event) => showTip(dot.getAttribute("aria-label"), event);
  dot.onpointerleave = hideTip;
}
// Paper has nothing to click.
addEventListener("beforeprint", () => all("#verdict-card details, .lists details:not(.empty)").forEach((folded) => (folded.open = true)));

// On Back a browser may refill the controls as they were left, so they are drawn again once it has.
addEventListener("pageshow", () => setTimeout(drawControls));
new ResizeObserver(() => [drawMap, drawCloud, drawKey].forEach((draw) => draw())).observe(mapCanvas);
render();
connectNotebook();
document.body.dataset.drawn = "";
