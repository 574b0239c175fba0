// The input in 3-D. It holds the first of the map's points, which come in random order, within a ball of radius 1.

const TURN_PER_PIXEL = 0.01;
const CLOUD_FILL = 0.96;
const cloudCanvas = byId("input");
let cloudPixels = [[], []];

function drawCloud() {
  const pen = penOf(cloudCanvas);
  const { width, height } = cloudCanvas;
  const { yaw, pitch, zoom } = state.camera;
  const [xs, ys, zs] = content.solid[state.stage];
  const right = xs.map((x, point) => x * Math.cos(yaw) + ys[point] * Math.sin(yaw));
  const away = xs.map((x, point) => ys[point] * Math.cos(yaw) - x * Math.sin(yaw));
  const up = zs.map((z, point) => z * Math.cos(pitch) + away[point] * Math.sin(pitch));
  const depth = zs.map((z, point) => away[point] * Math.cos(pitch) - z * Math.sin(pitch));
  const scale = (CLOUD_FILL * zoom * Math.min(width, height)) / 2;
  cloudPixels = [right.map((x) => width / 2 + scale * x), up.map((y) => height / 2 - scale * y)];
  const farthestFirst = Array.from(xs.keys()).sort((a, b) => depth[b] - depth[a]);
  paintPoints(pen, farthestFirst, ...cloudPixels, Math.max(0.8 * devicePixelRatio, pointRadius(xs.length, Math.min(width, height))));
}

function startTurn(press) {
  const start = state.camera;
  return {
    move({ clientX, clientY }) {
      const yaw = start.yaw - TURN_PER_PIXEL * (clientX - press.clientX);
      const pitch = clamp(start.pitch + TURN_PER_PIXEL * (clientY - press.clientY), -Math.PI / 2, Math.PI / 2);
      update({ camera: { ...start, yaw, pitch } });
    },
  };
}

watch(["colouring", "selected", "hidden", "stage", "camera"], drawCloud);
connectPointer(cloudCanvas, {
  positions: () => cloudPixels,
  startDrag: startTurn,
  zoom: (factor) => update({ camera: { ...state.camera, zoom: clamp(state.camera.zoom * factor, 1, MOST_ZOOM) } }),
});
