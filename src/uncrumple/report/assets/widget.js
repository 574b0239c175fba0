// The notebook's side of the widget. It puts the page in a frame, and keeps the two selections alike. See notebook.js.

function render({ model, el }) {
  el.innerHTML = model.get("_frame");
  let page = null;
  let isCopying = false; // a selection must not come back as news to the side that made it

  function copy(change) {
    if (isCopying) return;
    isCopying = true;
    try {
      change();
    } finally {
      isCopying = false;
    }
  }

  const show = () => copy(() => page?.select(model.get("selection")));
  const keep = (rows) => copy(() => {
    model.set("selection", rows);
    model.save_changes();
  });
  // A frame loads afresh whenever the notebook moves its cell.
  el.querySelector("iframe").addEventListener("pageready", ({ detail }) => {
    page = detail;
    page.watch(keep);
    show();
  });
  model.on("change:selection", show);
}

export default { render };
