// Sends edits, and keeps the parts marked data-review as the node draws them. No figure is worked out here.
import { call, toast } from "./console.js";
import { job, showMarks } from "./viewer.js";

const state = (page) => page.getElementById("verdict").dataset;
let turn = Promise.resolve();
let waiting = 0; // Edits that are on their way.
let wanted = null; // The drag to show, if one is under way.
let isDrafting = false;

// In place, so that pictures do not flicker and the focus stays.
function morph(old, next) {
  if (old.isEqualNode(next)) return;
  if (old.nodeName !== next.nodeName || !old.attributes) return old.replaceWith(next);
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, nexts] = [[...old.childNodes], [...next.childNodes]];
  nexts.forEach((child, index) => (olds[index] ? morph(olds[index], child) : old.append(child)));
  olds.slice(nexts.length).forEach((child) => child.remove());
  if (old.matches("select")) for (const option of old.options) option.selected = option.defaultSelected;
}

function draw(page) {
  const focused = document.activeElement.id;
  for (const old of document.querySelectorAll("[data-review]")) {
    const next = page.getElementById(old.id);
    if (next) morph(old, next);
  }
  showMarks();
  document.dispatchEvent(new Event("drawn"));
  if (focused !== document.activeElement.id) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function fetchPage(draft) {
  const query = draft ? `?draft=${encodeURIComponent(JSON.stringify(draft))}` : "";
  const response = await fetch(location.pathname + query).catch(() => null);
  return response?.ok && !response.redirected && new DOMParser().parseFromString(await response.text(), "text/html");
}

const withSeen = (wish) => ({ ...wish, seen: Number(state(document).revision) });

// Gives the review as it then stands, or nothing if the edit was refused.
export function edit(wish) {
  wanted = null;
  waiting++;
  document.getElementById("toast").hidden = true;
  document.body.classList.add("working");
  return (turn = turn.then(async () => {
    const reply = await call("POST", `/api/reviews/${job}/edits`, withSeen(wish)).catch((error) => toast(error.message, true));
    const page = await fetchPage();
    if (page) draw(page);
    document.body.classList.toggle("working", --waiting > 0);
    return reply;
  }));
}

// Shows what a drag would give, as fast as the node answers. Without one, shows what is stored.
export async function draft(wish = null) {
  wanted = wish;
  if (isDrafting) return;
  isDrafting = true;
  for (let asked; asked !== wanted; ) {
    asked = wanted;
    await turn;
    const before = turn;
    const page = await fetchPage(asked && withSeen(asked));
    if (before !== turn) break;
    // A drag that someone else's edit has overtaken is refused when it ends.
    if (page && state(page).revision === state(document).revision) draw(page);
  }
  isDrafting = false;
}

document.addEventListener("refreshed", ({ detail: page }) => {
  const news = state(page).revision - state(document).revision;
  if (waiting || wanted || news < 0 || (!news && document.activeElement.matches("select"))) return;
  if (news) toast(`${state(page).editor} has just edited this run.`);
  draw(page);
});
