// Animates `scene`, a SceneAnimation of sim/animation.py, on a 2D canvas.
// Each shape is drawn as the convex hull of its projected points, from back to front (the painter's algorithm).
const canvas = document.getElementById("robot");
const context = canvas.getContext("2d");

const CAMERA_AZIMUTH_RAD = -0.6;
const CAMERA_ELEVATION_RAD = 0.3;
const CAMERA_DISTANCE_M = 3.5;
const GRID_SPACING_M = 0.25;
const GRID_HALF_WIDTH_M = 2;
const BASE_BODY_INDEX = 1;
// The camera zooms out by this factor for a robot that is taller than 0.35 m.
const SCENE_SCALE = Math.max(1, scene.height_m / 0.35);

// Transforms a point from a body's frame to the world frame. `pose` is a position and a quaternion (w, x, y, z).
function transformPoint(pose, [px, py, pz]) {
  const [x, y, z, qw, qx, qy, qz] = pose;
  const tx = 2 * (qy * pz - qz * py);
  const ty = 2 * (qz * px - qx * pz);
  const tz = 2 * (qx * py - qy * px);
  return [
    x + px + qw * tx + qy * tz - qz * ty,
    y + py + qw * ty + qz * tx - qx * tz,
    z + pz + qw * tz + qx * ty - qy * tx,
  ];
}

// Returns [column, row, depth] of a world point, for a camera that follows the base at (baseX, baseY).
function projectPoint([x, y, z], [baseX, baseY]) {
  const right = (x - baseX) * Math.cos(CAMERA_AZIMUTH_RAD) - (y - baseY) * Math.sin(CAMERA_AZIMUTH_RAD);
  const forward = (x - baseX) * Math.sin(CAMERA_AZIMUTH_RAD) + (y - baseY) * Math.cos(CAMERA_AZIMUTH_RAD);
  const up = (z - 0.18 * SCENE_SCALE) * Math.cos(CAMERA_ELEVATION_RAD) + forward * Math.sin(CAMERA_ELEVATION_RAD);
  const depth = CAMERA_DISTANCE_M + forward * Math.cos(CAMERA_ELEVATION_RAD) - z * Math.sin(CAMERA_ELEVATION_RAD);
  const pixelsPerMetre = 5 / SCENE_SCALE * canvas.height / depth;
  return [canvas.width / 2 + right * pixelsPerMetre, canvas.height / 2 - up * pixelsPerMetre, depth];
}

function computeHalfHull(sortedPoints) {
  const hull = [];
  for (const point of sortedPoints) {
    while (hull.length > 1) {
      const [a, b] = hull.slice(-2);
      const isConvexCorner = (b[0] - a[0]) * (point[1] - a[1]) > (b[1] - a[1]) * (point[0] - a[0]);
      if (isConvexCorner) break;
      hull.pop();
    }
    hull.push(point);
  }
  return hull;
}

// Returns the 2D convex hull by Andrew's monotone chain algorithm.
function computeConvexHull(points) {
  const sortedPoints = points.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]);
  return [...computeHalfHull(sortedPoints), ...computeHalfHull(sortedPoints.toReversed())];
}

function setPath(points) {
  context.beginPath();
  for (const [column, row] of points) context.lineTo(column, row);
}

function drawGrid(basePose) {
  const [centreX, centreY] = basePose.slice(0, 2).map(value => Math.round(value / GRID_SPACING_M) * GRID_SPACING_M);
  context.strokeStyle = "#d5dbe3";
  for (let offset = -GRID_HALF_WIDTH_M; offset <= GRID_HALF_WIDTH_M; offset += GRID_SPACING_M) {
    const extent = [-GRID_HALF_WIDTH_M, GRID_HALF_WIDTH_M];
    const lineAlongY = extent.map(end => [centreX + offset, centreY + end, 0]);
    const lineAlongX = extent.map(end => [centreX + end, centreY + offset, 0]);
    for (const line of [lineAlongY, lineAlongX]) {
      setPath(line.map(point => projectPoint(point, basePose)));
      context.stroke();
    }
  }
}

function projectShape({body, colour, points}, bodyPoses) {
  const basePose = bodyPoses[BASE_BODY_INDEX];
  const worldPoints = points.map(point => transformPoint(bodyPoses[body], point));
  const imagePoints = worldPoints.map(point => projectPoint(point, basePose));
  const shadowPoints = worldPoints.map(([x, y]) => projectPoint([x, y, 0], basePose));
  const meanDepth = imagePoints.reduce((sum, point) => sum + point[2], 0) / imagePoints.length;
  // A shape below z = 0, such as a table, is drawn before everything that stands on it.
  const isSupportSurface = worldPoints.every(([, , z]) => z < 1e-3);
  return {colour, imagePoints, shadowPoints, depth: isSupportSurface ? 1e3 : meanDepth};
}

function drawFrame(frameIndex) {
  const bodyPoses = scene.frames[frameIndex];
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.lineWidth = 2;
  context.lineJoin = "round";
  drawGrid(bodyPoses[BASE_BODY_INDEX]);

  const shapes = scene.shapes.map(shape => projectShape(shape, bodyPoses));
  context.fillStyle = "#ccd2da";
  for (const {shadowPoints} of shapes) {
    setPath(computeConvexHull(shadowPoints));
    context.fill();
  }

  context.strokeStyle = "#30363d";
  for (const {colour, imagePoints} of shapes.toSorted((a, b) => b.depth - a.depth)) {
    setPath(computeConvexHull(imagePoints));
    context.fillStyle = `rgb(${colour})`;
    context.fill();
    context.stroke();
  }

  context.fillStyle = "#59636e";
  context.font = "28px system-ui, sans-serif";
  context.fillText(`${(frameIndex * scene.frame_s).toFixed(1)} s`, 24, 48);
}

let isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;
canvas.onclick = () => { isPlaying = !isPlaying; };
drawFrame(0);
requestAnimationFrame(function animate(timeMs) {
  if (isPlaying) drawFrame(Math.floor(timeMs / 1000 / scene.frame_s) % scene.frames.length);
  requestAnimationFrame(animate);
});
