// The tools that take points on the picture, by a drag, two clicks or the keyboard. Each serves once.
import { call, toast } from "./console.js";
import { edit } from "./edits.js";
import { bind, onArrows } from "./keys.js";
import { centreOn, inImage, inside, keepInSight, middle, screenPx } from "./stage.js";
import { current, go, job } from "./viewer.js";

const LEAST_APART_PX = 8; // On the screen, so that a double click draws nothing.
const [STEP_PX, LONG_STEP_PX] = [3, 24];
const CATHETER_VIEW = 0.4; // Of the image's width.

const [viewer, stage, drawn, cursor, catheter, size] = ["viewer", "stage", "drawn", "cursor", "catheter", "size"]
  .map((id) => document.getElementById(id));
let tool, lesion, first, aim, taken;

const boxOf = ([[x0, y0], [x1, y1]]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
const isApart = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]) * screenPx() >= LEAST_APART_PX;

function finish(wish) {
  const made = edit({ frame: current, ...wish });
  pick();
  made.then((review) => review && viewer.dispatchEvent(new CustomEvent("made", { detail: review })));
}

const measure = (place) => finish({ action: lesion ? "measure" : "add", lesion, ...place });
const uses = {
  box: (line) => measure({ box: boxOf(line) }),
  trace: (line) => measure({ line }),
  ruler: (line) => finish({ action: "ruler", line }),
  length: (line) => take({ frame: current, line }),
};

// A calibration's object has been marked, and waits for its size.
function take(place) {
  taken = place;
  viewer.toggleAttribute("data-taken", Boolean(place));
  if (place) (tool === "length" ? size : viewer.querySelector("[data-french]").parentNode).focus();
}

export function pick(name, ofLesion) {
  [tool, lesion, first, aim] = [name, ofLesion];
  viewer.dataset.tool = name ?? "";
  for (const button of viewer.querySelectorAll("[data-pick]")) {
    button.setAttribute("aria-pressed", button.dataset.pick === viewer.dataset.tool);
  }
  take(null);
  for (const path of [drawn, cursor, catheter]) path.removeAttribute("d");
  if (!name) return;
  go();
  size.value = "";
  stage.focus({ preventScroll: true });
  viewer.dispatchEvent(new Event("picked"));
  if (name === "catheter") findCatheter();
  readAhead();
}

function readAhead() {
  if (tool === "box" || tool === "trace") fetch(`/api/reviews/${job}/frames/${current}/ready`).catch(() => {});
}

let asked;
async function findCatheter(point) {
  const query = point ? `?frame=${current}&x=${point[0]}&y=${point[1]}` : "";
  const question = (asked = Symbol());
  take(null);
  catheter.removeAttribute("d");
  const found = await call("GET", `/api/reviews/${job}/catheter${query}`).catch((error) => error);
  if (question !== asked || tool !== "catheter") return;
  if (found instanceof Error) return toast(found.message, true);
  await go(found.frame);
  if (!point) centreOn(found.point, CATHETER_VIEW * viewer.dataset.columns);
  catheter.setAttribute("d", found.edges.map((edge) => `M${edge.join(" ")}`).join(""));
  take({ frame: found.frame, point: found.point });
}

function stretchTo(point) {
  if (!first) return;
  const [x0, y0, x1, y1] = boxOf([first, point]);
  drawn.setAttribute("d", tool === "box" ? `M${x0} ${y0}H${x1}V${y1}H${x0}Z` : `M${first}L${point}`);
}

function place(point) {
  if (tool === "catheter") return findCatheter(point);
  if (first && !isApart(first, point)) return;
  const start = first;
  stretchTo(point);
  first = start ? null : point;
  if (start) return uses[tool]([start, point]);
  readAhead(); // The frame may have changed since the tool was picked.
  take(null);
  stretchTo(point);
}

export function grabWithTool(press) {
  if (!tool) return null;
  const start = inImage(press);
  const isFirst = !first && tool !== "catheter";
  if (isFirst) place(start);
  return {
    end: (event) => (!isFirst || first) && place(inImage(event)),
    cancel: () => isFirst && forget(),
  };
}

function forget() {
  first = null;
  take(null);
  for (const path of [drawn, catheter]) path.removeAttribute("d");
}

function aimBy([x, y], event) {
  if (!tool) return false;
  const step = (event.shiftKey ? LONG_STEP_PX : STEP_PX) / screenPx();
  aim ??= inImage(middle());
  aim = inside([aim[0] + x * step, aim[1] + y * step]);
  const arm = 12 / screenPx();
  cursor.setAttribute("d", `M${aim}m${-arm} 0h${2 * arm}m${-arm} ${-arm}v${2 * arm}`);
  stage.focus({ preventScroll: true });
  keepInSight(aim);
  stretchTo(aim);
}

const calibrate = (by) => taken && finish({ action: "calibrate", ...taken, ...by });

stage.addEventListener("pointermove", (event) => stretchTo(inImage(event)));
viewer.addEventListener("frame", forget);
size.form.addEventListener("submit", (event) => {
  event.preventDefault();
  calibrate({ length_mm: Number(size.value.replace(",", ".")) });
});
document.addEventListener("click", ({ target }) => {
  const { pick: name, french } = target.closest("button")?.dataset ?? {};
  if (name !== undefined) pick(name && name !== tool ? name : undefined);
  if (french) calibrate({ french: Number(french) });
});

const picks = { b: "box", t: "trace", m: "ruler", c: "catheter", l: "length" };
bind({
  ...onArrows(aimBy),
  ...Object.fromEntries(Object.entries(picks).map(([key, name]) => [key, (event) => (pick(name), aimBy([0, 0], event))])),
  Enter: (event) => (tool ? void (aim ? place(aim) : aimBy([0, 0], event)) : false),
  Escape: () => (tool ? pick() : false),
});
