// Uploads files one after another, and follows their jobs. The list lasts as long as the tab and
// the session do; the node is never told a file's name, which may be a patient's.

import { call } from "./console.js";

const FOLLOW_MS = 1000;
const JOBS_AT_ONCE = 50;
const input = document.getElementById("files");
const list = document.getElementById("uploads");
const limitMb = Number(input.dataset.limitMb);
const entries = [];
let sending = Promise.resolve();

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// An entry that is on its way has the `problem` that holds if the page is left now.
function enter(entry) {
  const row = list.querySelector("tbody").insertRow();
  add(row.insertCell(), "bdi", { textContent: entry.name });
  entry.cell = row.insertCell();
  entries.push(entry);
  list.hidden = false;
  return entry;
}

function say(entry, textContent, className = "muted") {
  entry.cell.replaceChildren();
  add(entry.cell, "span", { textContent, className });
}

function save() {
  sessionStorage.uploads = JSON.stringify(entries, ["name", "jobId", "problem"]);
}

const isSending = () => entries.some((entry) => entry.file);

async function upload(entry) {
  const { file } = entry;
  say(entry, "Uploading…");
  entry.problem = "Its upload was cut off, so it may not have arrived.";
  save();
  try {
    if (file.size > limitMb * 1e6) throw new Error(`The file is over ${limitMb} MB.`);
    const unreadable = new Error("It cannot be read. If it is a folder, choose the files in it.");
    await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(unreadable));
    const reply = await call("POST", "/api/uploads", file);
    Object.assign(entry, { jobId: reply.job_id, problem: undefined });
    say(entry, reply.message);
  } catch (error) {
    // A browser that leaves the page ends the call as a node that is away does.
    if (!error.cause) entry.problem = error.message;
    say(entry, entry.problem, "bad");
  }
  entry.file = undefined;
  save();
}

async function follow() {
  const open = entries.filter((entry) => entry.jobId && !entry.hasEnded).slice(0, JOBS_AT_ONCE);
  if (!open.length) return;
  const query = new URLSearchParams(open.map((entry) => ["job", entry.jobId]));
  const response = await fetch(`/upload/jobs?${query}`).catch(() => null);
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (!response?.ok || response.redirected) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const entry of open) {
    const shown = fresh.getElementById(`job-${entry.jobId}`);
    entry.hasEnded = !shown?.hasAttribute("data-open");
    if (!shown) {
      // It has been erased, and so its name goes too.
      entry.cell.parentNode.remove();
      entries.splice(entries.indexOf(entry), 1);
      save();
    } else if (!shown.isEqualNode(entry.cell.firstChild)) entry.cell.replaceChildren(shown);
  }
}

function keepFollowing() {
  follow().finally(() => setTimeout(keepFollowing, FOLLOW_MS));
}

input.addEventListener("change", async () => {
  const problem = "Not uploaded, as the page was left. Choose it again.";
  const chosen = [...input.files].map((file) => enter({ name: file.name, file, problem }));
  input.value = "";
  save();
  for (const entry of chosen) {
    say(entry, "Waiting to be uploaded");
    sending = sending.then(() => upload(entry));
  }
  await sending;
  if (chosen.length === 1 && chosen[0].jobId && !isSending()) location.assign(`/jobs/${chosen[0].jobId}`);
});

addEventListener("beforeunload", (event) => input.isConnected && isSending() && event.preventDefault());

// The input covers the drop zone, so the browser itself takes the drop.
for (const type of ["dragenter", "dragleave", "drop"]) {
  input.addEventListener(type, () => input.parentNode.classList.toggle("over", type === "dragenter"));
}

for (const kept of JSON.parse(sessionStorage.uploads ?? "[]")) {
  say(enter(kept), kept.problem ?? `Job ${kept.jobId}`, kept.problem && "bad");
}
keepFollowing();
