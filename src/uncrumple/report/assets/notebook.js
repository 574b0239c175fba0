// The selection as row numbers, for the notebook widget whose frame holds this page. See widget.js.

function connectNotebook() {
  const page = {
    select(rows) {
      const wanted = new Set(rows);
      const points = everyPoint.filter((point) => wanted.has(content.rows[point]));
      if (points.length) act(spotlight(points));
      else clearSelection();
    },
    watch: (tell) => watch(["selected"], () => tell(selectedPoints().map((point) => content.rows[point]))),
  };
  // A page of another origin has no frameElement, and so is told nothing.
  frameElement?.dispatchEvent(new CustomEvent("pageready", { detail: page }));
}
