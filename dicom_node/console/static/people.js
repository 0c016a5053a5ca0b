// A password is typed twice, and a new token is shown once.

for (const again of document.querySelectorAll("[data-repeats]")) {
  const first = again.form.elements[again.dataset.repeats];
  again.form.addEventListener("input", () =>
    again.setCustomValidity(again.value === first.value ? "" : "The two passwords differ."),
  );
  again.form.addEventListener("done", () => again.form.reset());
}

document.getElementById("new-token")?.addEventListener("done", ({ target, detail }) => {
  const shown = document.getElementById("token");
  target.reset();
  shown.value = detail.token;
  shown.parentNode.hidden = false;
  shown.focus();
  shown.select();
});
