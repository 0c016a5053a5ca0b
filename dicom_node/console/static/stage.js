// The picture under the hand: zoom, pan, window and level. Nothing here measures or changes anything.

const LARGEST_ZOOM = 12;
const ZOOM_STEP = 1.5;
const WINDOW_DRAG_PX = 400;

const [viewer, stage, image, level, width] = ["viewer", "stage", "image", "level", "window"]
  .map((id) => document.getElementById(id));
const { columns, rows } = viewer.dataset;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Others may take a press for their own: `grab` then gives its move, end and cancel.
export const hand = { grab: () => null };

export const inside = ([x, y]) => [clamp(x, 0, columns), clamp(y, 0, rows)];
export const screenPx = () => image.getScreenCTM().a;
const onScreen = ([x, y]) => new DOMPoint(x, y).matrixTransform(image.getScreenCTM());

export function inImage({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(image.getScreenCTM().inverse());
  return inside([x, y]);
}

export function middle() {
  const { x, y, width, height } = stage.getBoundingClientRect();
  return { clientX: x + width / 2, clientY: y + height / 2 };
}

let view = { zoom: 1, x: 0, y: 0 }; // The picture's size and corner, in sizes of the stage.
function setView(zoom, x, y) {
  view = { zoom, x: clamp(x, 1 - zoom, 0), y: clamp(y, 1 - zoom, 0) };
  for (const [name, value] of Object.entries(view)) viewer.style.setProperty(`--${name}`, value);
}

export function pan(dx, dy) {
  setView(view.zoom, view.x + dx / stage.clientWidth, view.y + dy / stage.clientHeight);
}

function zoomBy(factor, { clientX, clientY } = middle()) {
  const around = stage.getBoundingClientRect();
  const zoom = clamp(view.zoom * factor, 1, LARGEST_ZOOM);
  const moved = (corner, at) => at - ((at - corner) * zoom) / view.zoom;
  setView(zoom, moved(view.x, (clientX - around.x) / around.width), moved(view.y, (clientY - around.y) / around.height));
}

// With a `side`, so many of the image's pixels then fill the stage.
export function centreOn(point, side) {
  if (side) zoomBy(Math.min(stage.clientWidth, stage.clientHeight) / (side * screenPx()));
  const [at, to] = [onScreen(point), middle()];
  pan(to.clientX - at.x, to.clientY - at.y);
}

export function keepInSight(point) {
  const [{ x, y }, { left, right, top, bottom }] = [onScreen(point), stage.getBoundingClientRect()];
  if (x < left || x > right || y < top || y > bottom) centreOn(point);
}

function showWindow() {
  const brightness = 0.5 / level.valueAsNumber;
  const contrast = 1 / (width.valueAsNumber * brightness);
  viewer.style.setProperty("--window", `brightness(${brightness}) contrast(${contrast})`);
}

export const views = {
  in: () => zoomBy(ZOOM_STEP),
  out: () => zoomBy(1 / ZOOM_STEP),
  fit: () => setView(1, 0, 0),
  reset() {
    views.fit();
    for (const slider of [level, width]) slider.value = slider.defaultValue;
    showWindow();
  },
};

const pointers = new Map();
let gesture = null;

const panning = { move: (event, last) => pan(event.clientX - last.clientX, event.clientY - last.clientY) };
const windowing = {
  move(event, last) {
    width.valueAsNumber += (event.clientX - last.clientX) / WINDOW_DRAG_PX;
    level.valueAsNumber += (event.clientY - last.clientY) / WINDOW_DRAG_PX / 2;
    showWindow();
  },
};
const pinching = {
  move(event, last) {
    const other = [...pointers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
    if (!other) return;
    const apart = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
    zoomBy(apart(event) / apart(last), other);
  },
};

export function letGo() {
  gesture?.cancel?.();
  gesture = null;
}

stage.addEventListener("pointerdown", (event) => {
  letGo();
  pointers.set(event.pointerId, event);
  if (pointers.size > 1) gesture = pinching;
  else gesture = event.button === 2 ? windowing : (!event.button && hand.grab(event)) || panning;
  stage.setPointerCapture(event.pointerId);
});
stage.addEventListener("pointermove", (event) => {
  if (!pointers.has(event.pointerId)) return;
  gesture?.move?.(event, pointers.get(event.pointerId));
  pointers.set(event.pointerId, event);
});
stage.addEventListener("pointerup", (event) => {
  pointers.delete(event.pointerId);
  gesture?.end?.(event);
  gesture = null;
});
stage.addEventListener("pointercancel", (event) => {
  pointers.delete(event.pointerId);
  letGo();
});
stage.addEventListener("contextmenu", (event) => event.preventDefault());
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomBy(Math.exp(-event.deltaY / 400), event);
});
for (const slider of [level, width]) slider.addEventListener("input", showWindow);
for (const button of viewer.querySelectorAll("[data-view]")) {
  button.addEventListener("click", views[button.dataset.view]);
}
