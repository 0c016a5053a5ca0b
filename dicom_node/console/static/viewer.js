// The cine: plays frames as they arrive, and turns a dragged box into a measurement.
import { call, toast } from "./console.js";

const AHEAD = 4;
const KEPT_PIXELS = 80e6;
const USUAL_FRAME_MS = 1000 / 15;
const LARGEST_ZOOM = 8;
const SMALLEST_DRAG_PX = 8;

const [viewer, slider, shown, play, image, drawn] = ["viewer", "frame", "shown", "play", "image", "drawn"]
  .map((id) => document.getElementById(id));
const [job, keyFrame, columns, rows] = ["job", "keyFrame", "columns", "rows"]
  .map((name) => Number(viewer.dataset[name]));
const frameMs = Number(viewer.dataset.frameMs) || USUAL_FRAME_MS;
const count = Number(slider.max);
const canvas = viewer.querySelector("canvas");
const stage = viewer.querySelector("svg");
const frames = new Map();
let current; // The frame on the canvas, which is the one that gets measured.
let playing = null;

const wrapped = (number) => ((number - 1 + count) % count) + 1;

function load(number) {
  if (!frames.has(number)) {
    frames.set(number, fetch(`/api/jobs/${job}/frames/${number}`).then(async (response) => {
      if (!response.ok) throw new Error((await response.json()).detail);
      return createImageBitmap(await response.blob());
    }));
    frames.get(number).catch(() => frames.delete(number));
    if (frames.size > Math.max(KEPT_PIXELS / (columns * rows), 2 * AHEAD)) {
      frames.delete(frames.keys().next().value);
    }
  }
  return frames.get(number);
}

// One request at a time, so that dragging the slider over a long run skips what it passes.
let drawing = null;
function show(number) {
  slider.value = number;
  return (drawing ??= catchUp().finally(() => (drawing = null)));
}

async function catchUp() {
  while (current !== slider.valueAsNumber) {
    const number = slider.valueAsNumber;
    try {
      canvas.getContext("2d").drawImage(await load(number), 0, 0, canvas.width, canvas.height);
    } catch (error) {
      pause();
      return toast(error.message, true);
    }
    shown.textContent = current = number;
    for (const marks of viewer.querySelectorAll("#findings > g")) {
      marks.classList.toggle("in-view", Number(marks.dataset.frame) === number);
    }
  }
}

function pause() {
  playing = null;
  play.textContent = "Play";
}

async function togglePlay() {
  if (playing || count === 1) return pause();
  const turn = (playing = Symbol());
  play.textContent = "Pause";
  for (let due = performance.now(); playing === turn; ) {
    const next = wrapped(slider.valueAsNumber + 1);
    for (let step = 0; step < AHEAD; step++) load(wrapped(next + step));
    await show(next);
    due = Math.max(due + frameMs, performance.now());
    await new Promise((resume) => setTimeout(resume, due - performance.now()));
  }
}

function go(number) {
  pause();
  show(wrapped(number));
}

async function measure(frame, box) {
  try {
    const reply = await call("POST", `/api/jobs/${job}/measure`, { frame, box });
    toast("Measuring…");
    // Most take a moment: stay on the picture until the result is there.
    for (let tries = 0; tries < 30; tries++) {
      if ((await call("GET", `/api/jobs/${reply.job_id}`)).job.finished_at) break;
      await new Promise((resume) => setTimeout(resume, 100));
    }
    location.assign(`/jobs/${reply.job_id}`);
  } catch (error) {
    toast(error.message, true);
  }
}

function inImage(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(image.getScreenCTM().inverse());
  return [Math.min(Math.max(x, 0), columns), Math.min(Math.max(y, 0), rows)];
}

function boxBetween(from, to) {
  const [[x0, y0], [x1, y1]] = [inImage(from), inImage(to)];
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}

function drawBox([x0, y0, x1, y1] = [0, 0, 0, 0]) {
  for (const [name, value] of Object.entries({ x: x0, y: y0, width: x1 - x0, height: y1 - y0 })) {
    drawn.setAttribute(name, value);
  }
}

let press = null;
stage.addEventListener("pointerdown", (event) => {
  if (event.button || !current) return;
  go(current);
  press = event;
  stage.setPointerCapture(event.pointerId);
});
stage.addEventListener("pointermove", (event) => press && drawBox(boxBetween(press, event)));
stage.addEventListener("pointerup", (event) => {
  if (!press) return;
  const box = boxBetween(press, event);
  const side = Math.min(box[2] - box[0], box[3] - box[1]) * image.getScreenCTM().a;
  press = null;
  if (side >= SMALLEST_DRAG_PX) measure(current, box).finally(drawBox);
  else drawBox();
});

let view = { zoom: 1, x: 0, y: 0 }; // The picture's size and corner, in sizes of its frame.
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  const around = stage.parentNode.getBoundingClientRect();
  const zoom = Math.min(Math.max(view.zoom * Math.exp(-event.deltaY / 400), 1), LARGEST_ZOOM);
  const moved = (corner, at) => Math.min(Math.max(at - ((at - corner) * zoom) / view.zoom, 1 - zoom), 0);
  view = {
    zoom,
    x: moved(view.x, (event.clientX - around.x) / around.width),
    y: moved(view.y, (event.clientY - around.y) / around.height),
  };
  for (const [name, value] of Object.entries(view)) viewer.style.setProperty(`--${name}`, value);
});

play.addEventListener("click", togglePlay);
slider.addEventListener("input", () => go(slider.valueAsNumber));
document.getElementById("key").addEventListener("click", () => go(keyFrame));
for (const button of document.querySelectorAll("[data-go]")) {
  button.addEventListener("click", () => go(Number(button.dataset.go)));
}
document.getElementById("find").addEventListener("click", () => {
  go(current);
  measure(current);
});
document.addEventListener("keydown", (event) => {
  const act = {
    " ": !event.target.matches("button, [type=checkbox]") && togglePlay,
    ArrowLeft: () => go(slider.valueAsNumber - 1),
    ArrowRight: () => go(slider.valueAsNumber + 1),
    k: () => keyFrame && go(keyFrame),
    Escape: () => drawBox((press = undefined)),
  }[event.key];
  if (!act || event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select")) return;
  event.preventDefault();
  act();
});
show(location.hash.match(/^#frame-(\d+)$/)?.[1] ?? slider.valueAsNumber);
document.querySelector(".strip [aria-current]")?.scrollIntoView({ block: "nearest" });
