import { call } from "./console.js";

const input = document.getElementById("files");
const list = document.getElementById("uploads");
const limitMb = Number(input.dataset.limitMb);

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

async function upload(file) {
  const item = add(list, "li", { textContent: `${file.name}: ` });
  const waiting = add(item, "span", { textContent: "uploading…", className: "muted" });
  try {
    if (file.size > limitMb * 1e6) throw new Error(`The file is over ${limitMb} MB.`);
    const reply = await call("POST", "/api/uploads", file);
    return add(item, "a", { textContent: reply.message, href: `/jobs/${reply.job_id}` });
  } catch (error) {
    add(item, "span", { textContent: error.message, className: "bad" });
  } finally {
    waiting.remove();
  }
}

input.addEventListener("change", async () => {
  const files = [...input.files];
  input.value = "";
  for (const file of files) {
    const link = await upload(file);
    if (files.length === 1) link?.click();
  }
});

// The input covers the drop zone, so the browser itself takes the drop.
for (const type of ["dragenter", "dragleave", "drop"]) {
  input.addEventListener(type, () => input.parentNode.classList.toggle("over", type === "dragenter"));
}
