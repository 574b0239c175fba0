// The input in 3-D. It holds the first of the map's points, which come in random order, within a ball of radius 1.

const CLOUD_FILL = 0.96;
const cloudCanvas = byId("input");
let cloudPixels = [[], []];

function drawCloud() {
  const pen = penOf(cloudCanvas);
  const { width, height } = cloudCanvas;
  const [across, up, near] = turned(content.solid[state.stage], state.camera);
  const scale = (CLOUD_FILL * state.camera.zoom * Math.min(width, height)) / 2;
  cloudPixels = [scaled(across, scale, width / 2), scaled(up, -scale, height / 2)];
  paintPoints(pen, farthestFirst(near), ...cloudPixels, Math.max(0.8 * devicePixelRatio, pointRadius(near.length, Math.min(width, height))));
}

const zoomCloud = (factor) => update({ camera: { ...state.camera, zoom: clamp(state.camera.zoom * factor, 1, MOST_ZOOM) } });

function cloudTurner() {
  const start = state.camera;
  return (across, down) => update({ camera: dragged(start, across, down) });
}

watch(["colouring", "selected", "hidden", "stage", "camera"], drawCloud);
connectPointer(cloudCanvas, { positions: () => cloudPixels, startDrag: (press) => following(press, cloudTurner()), zoom: zoomCloud });
