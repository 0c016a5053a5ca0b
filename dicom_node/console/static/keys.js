// The keyboard. The keys that were bound last come first, and one that returns false passes on.

const layers = [];
let isByPointer = false; // Then the control that has the focus was only clicked, and claims no key.

export const bind = (keys) => layers.unshift(keys);
export const wasClicked = () => isByPointer;
export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const onArrows = (act) =>
  Object.fromEntries(Object.entries(ARROWS).map(([key, way]) => [key, (event) => act(way, event)]));

function isTheControls({ target, key }) {
  if (key === "Escape") return false;
  if (target.matches("select, [type=text]")) return true;
  if (isByPointer) return false;
  if (target.matches("#level, #window")) return key in ARROWS;
  return target.matches("a, button, summary, [type=checkbox]") && [" ", "Enter"].includes(key);
}

document.addEventListener("pointerdown", () => (isByPointer = true), true);
document.addEventListener("keydown", (event) => {
  if (event.key === "Tab") isByPointer = false;
  if (event.altKey || isTheControls(event)) return;
  const letter = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const key = event.ctrlKey || event.metaKey ? `Control+${letter}` : letter;
  if (!layers.some((keys) => keys[key] && keys[key](event) !== false)) return;
  event.preventDefault();
  // A button would still answer to the key's release.
  if (key === " ") document.getElementById("stage").focus({ preventScroll: true });
});
