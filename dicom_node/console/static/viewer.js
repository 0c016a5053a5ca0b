// The cine: plays frames as they arrive, and shows the marks that belong to each.
import { call, toast } from "./console.js";
import { bind, onArrows } from "./keys.js";
import { letGo, pan, views } from "./stage.js";

const AHEAD = 4;
const KEPT_PIXELS = 80e6;
const USUAL_FRAME_MS = 1000 / 15;
const PAN_STEP_PX = 60;

const [viewer, slider, shown, play] = ["viewer", "frame", "shown", "play"].map((id) => document.getElementById(id));
const [columns, rows] = ["columns", "rows"].map((name) => Number(viewer.dataset[name]));
export const job = Number(viewer.dataset.job);
const frameMs = Number(viewer.dataset.frameMs) || USUAL_FRAME_MS;
const count = Number(slider.max);
const canvas = viewer.querySelector("canvas");
const frames = new Map();
export let current; // The frame on the canvas, which is the one that gets measured.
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

export function showMarks() {
  for (const marks of viewer.querySelectorAll("[data-frame]")) {
    marks.classList.toggle("in-view", Number(marks.dataset.frame) === current);
  }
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
    showMarks();
    viewer.dispatchEvent(new Event("frame"));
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

export function go(number = current ?? slider.valueAsNumber) {
  pause();
  return show(wrapped(Number(number)));
}

const step = (by) => go(slider.valueAsNumber + by);

play.addEventListener("click", togglePlay);
slider.addEventListener("input", () => go(slider.valueAsNumber));
document.addEventListener("click", ({ target }) => {
  const frame = target.closest("[data-go]")?.dataset.go;
  if (frame) go(frame);
});
document.getElementById("find")?.addEventListener("click", async () => {
  go();
  await call("POST", `/api/jobs/${job}/measure`, { frame: current }).then(
    (reply) => location.assign(`/jobs/${reply.job_id}`),
    (error) => toast(error.message, true),
  );
});

function openRun(way) {
  document.querySelector(".strip [aria-current]")?.[`${way}ElementSibling`]?.click();
}

bind({
  ...onArrows(([x, y], event) => (event.shiftKey ? pan(-x * PAN_STEP_PX, -y * PAN_STEP_PX) : x ? step(x) : false)),
  " ": togglePlay,
  ",": () => step(-1),
  ".": () => step(1),
  k: () => document.getElementById("key").click(),
  "+": views.in,
  "=": views.in,
  "-": views.out,
  0: views.reset,
  PageUp: () => openRun("previous"),
  PageDown: () => openRun("next"),
  Escape: letGo,
});
export const opened = show(location.hash.match(/^#frame-(\d+)$/)?.[1] ?? slider.valueAsNumber);
document.querySelector(".strip [aria-current]")?.scrollIntoView({ block: "nearest" });
