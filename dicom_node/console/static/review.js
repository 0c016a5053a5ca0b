// Judging and adjusting the lesion that is chosen.
import { draft, edit } from "./edits.js";
import { bind, onArrows, wasClicked } from "./keys.js";
import { centreOn, hand, inImage, inside, screenPx, views } from "./stage.js";
import { grabWithTool, pick } from "./tools.js";
import { current, go, opened } from "./viewer.js";

const LEAST_DRAG_PX = 3; // On the screen.
const [NUDGE_PX, LONG_NUDGE_PX] = [2, 10];

const viewer = document.getElementById("viewer");
const cards = (which = "") => [...document.querySelectorAll(`.lesion${which}`)];
const card = () => cards().find(({ dataset }) => dataset.lesion === chosen);
let chosen, isAdjusting, nudge;

function mark() {
  if (!card()) [chosen, isAdjusting] = [cards()[0]?.dataset.lesion, false];
  for (const part of document.querySelectorAll("[data-lesion]")) {
    const isChosen = part.dataset.lesion === chosen;
    part.classList.toggle("chosen", isChosen);
    part.querySelector("[data-act=adjust]")?.setAttribute("aria-pressed", Boolean(isChosen && isAdjusting));
  }
  viewer.toggleAttribute("data-adjusting", Boolean(isAdjusting));
}

function adjust(isOn) {
  if (isAdjusting && !isOn) views.fit();
  isAdjusting = isOn && Boolean(card()?.dataset.side);
  mark();
  if (!isAdjusting) return;
  pick();
  const { point, side, ownFrame } = card().dataset;
  centreOn(JSON.parse(point), Number(side));
  return go(ownFrame);
}

function choose(next, goes = true) {
  if (!next) return;
  if (next.dataset.lesion !== chosen) adjust(false);
  chosen = next.dataset.lesion;
  mark();
  if (!goes) return;
  next.scrollIntoView({ block: "nearest" });
  centreOn(JSON.parse(next.dataset.point));
  go(next.dataset.ownFrame);
}

async function judge(action) {
  if (!(await edit({ action, lesion: chosen }))) return;
  adjust(false);
  const [open] = cards(".open");
  if (open) choose(open);
  else document.getElementById("next").focus();
}

const acts = {
  accept: () => judge("accept"),
  reject: () => judge("reject"),
  occlusion: () => edit({ action: "occlusion", lesion: chosen }).then(() => adjust(false)),
  adjust: () => adjust(!isAdjusting),
  reframe: () => edit({ action: "measure", lesion: chosen, frame: current }),
  redraw: () => pick("trace", chosen),
};

// One drag of a handle, shown as it goes and stored when it ends.
function dragOf(handle, from) {
  let wish;
  return {
    by(dx, dy) {
      const to = inside([from[0] + dx, from[1] + dy]);
      const isMoved = Math.hypot(to[0] - from[0], to[1] - from[1]) > 0;
      draft((wish = isMoved ? { action: handle.dataset.part, lesion: chosen, line: [from, to] } : null));
    },
    end: () => wish && edit(wish),
    cancel: () => wish && draft(),
  };
}

function grabHandle(press) {
  const handle = isAdjusting && press.target.closest("[data-part]");
  if (!handle) return null;
  endNudge("end");
  const start = inImage(press);
  const drag = dragOf(handle, handle.dataset.point ? inside(JSON.parse(handle.dataset.point)) : start);
  let hasMoved = false;
  const move = (event) => {
    const [x, y] = inImage(event);
    hasMoved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) >= LEAST_DRAG_PX;
    if (hasMoved) drag.by(x - start[0], y - start[1]);
  };
  return { ...drag, move };
}

function nudgeBy([x, y], event) {
  const { target } = event;
  if (!isAdjusting || !target.dataset.part) return false;
  const step = (event.shiftKey ? LONG_NUDGE_PX : NUDGE_PX) / screenPx();
  nudge ??= { ...dragOf(target, inside(JSON.parse(target.dataset.point))), x: 0, y: 0 };
  nudge.by((nudge.x += x * step), (nudge.y += y * step));
}

function endNudge(how) {
  if (!nudge) return false;
  nudge[how]();
  nudge = null;
}

function storeSite({ target }) {
  if (!target.matches(".lesion select") || target.selectedOptions[0].defaultSelected) return;
  for (const option of target.options) option.defaultSelected = option.selected;
  edit({ action: "site", lesion: target.closest(".lesion").dataset.lesion, segment: target.value || null });
}

hand.grab = (press) => grabWithTool(press) ?? grabHandle(press);
document.addEventListener("drawn", mark);
viewer.addEventListener("focusout", () => endNudge("end"));
viewer.addEventListener("picked", () => ((isAdjusting = false), mark()));
viewer.addEventListener("made", ({ detail: { edits } }) => {
  const { action, lesion_id } = edits.at(-1);
  if (action === "calibrate") views.fit();
  choose(action === "calibrate" ? card() : cards().find(({ dataset }) => dataset.lesion === lesion_id));
});
document.addEventListener("click", ({ target, detail: clicks }) => {
  // By a double click's second half, another lesion's button may have taken the first one's place.
  if (clicks > 1) return;
  const { act, undo, restore } = target.closest("button")?.dataset ?? {};
  const own = target.closest(".lesion");
  choose(own, own?.dataset.lesion !== chosen && !target.closest("button, select"));
  if (act) acts[act]();
  if (undo) edit({ action: "undo", edit: Number(undo) });
  if (restore) edit({ action: "accept", lesion: restore });
});
// The keyboard passes over each site on its way to one, so its choice counts when it leaves the list.
document.addEventListener("focusout", storeSite);
document.addEventListener("change", ({ target }) => {
  if (!target.matches(".lesion select") || (!wasClicked() && target === document.activeElement)) return;
  storeSite({ target });
  target.blur();
});
document.addEventListener("keyup", ({ key, target }) => key === "Enter" && storeSite({ target }));

const onChosen = (act) => (event) => void (!event.repeat && card() && act());
bind({
  ...onArrows((way, event) => {
    if (nudgeBy(way, event) !== false) return;
    if (way[0] || event.shiftKey || viewer.dataset.tool) return false;
    choose(cards()[cards().indexOf(card()) + way[1]]);
  }),
  a: onChosen(acts.accept),
  r: onChosen(acts.reject),
  f: onChosen(acts.reframe),
  s: onChosen(() => card().querySelector("select").focus()),
  e: onChosen(async () => {
    await acts.adjust();
    viewer.querySelector(".chosen [data-point]")?.focus({ preventScroll: true });
  }),
  n: () => document.getElementById("next").click(),
  "Control+z": () => document.querySelector("[data-undo][data-mine]")?.click(),
  Enter: () => endNudge("end"),
  Escape(event) {
    if (endNudge("cancel") !== false) return;
    if (event.target.matches("select")) return void document.getElementById("stage").focus();
    return isAdjusting && !document.querySelector("#stage:active") ? void adjust(false) : false;
  },
});
mark();
await opened;
choose(cards().find(({ dataset }) => Number(dataset.ownFrame) === current), false);
