// Forms call the API, and the parts of a page marked data-live follow the node.

import { leave } from "./session.js";

const REFRESH_MS = 2000;
const BUSY_REFRESH_MS = 250;
const toastBox = document.getElementById("toast");
let toastTimer;

export function toast(message, isBad = false) {
  Object.assign(toastBox, { textContent: message, className: isBad ? "bad" : "", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toastBox.hidden = true), isBad ? 12000 : 4000);
}

const proxyFault = (status) =>
  status === 413 ? "refused the file as too large" : `answered HTTP ${status}`;

export async function call(method, url, body) {
  const isFile = body instanceof Blob;
  const response = await fetch(url, {
    method,
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  }).catch((cause) => Promise.reject(new Error("The node does not answer.", { cause })));
  if (response.status === 401) leave();
  // The node always answers in JSON, so anything else is a proxy's page.
  const reply = await response.json().catch(() => null);
  if (!reply) throw new Error(`A proxy in front of the node ${proxyFault(response.status)}.`);
  if (!response.ok) throw new Error(reply.detail);
  return reply;
}

function valuesOf(form, value = "value", checked = "checked") {
  const values = {};
  for (const field of form.querySelectorAll("[name]")) {
    const isBox = field.type === "checkbox";
    if ("list" in field.dataset) {
      values[field.name] ??= [];
      if (isBox ? field[checked] : field[value]) values[field.name].push(field[value]);
    } else {
      values[field.name] = isBox ? field[checked] : field[value] || null;
    }
  }
  return values;
}

// A PUT also says what the form first showed, so that only what was changed changes.
function bodyOf(form, method) {
  const was = method === "PUT" ? valuesOf(form, "defaultValue", "defaultChecked") : undefined;
  return { ...valuesOf(form), was };
}

// Sent before every script has run, a form would do nothing but put its fields in the address.
document.addEventListener("DOMContentLoaded", () => document.documentElement.classList.add("ready"));

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const { api, ask, then } = form.dataset;
  if (!api) return;
  event.preventDefault();
  // A question names what was chosen: "Send to {to}?"
  const chosen = (text, name) => form.elements[name]?.value ?? text;
  if (ask && !confirm(ask.replace(/\{(\w+)\}/g, chosen))) return;
  const button = form.querySelector("button");
  const problem = form.querySelector(".problem");
  problem?.replaceChildren();
  button.disabled = true;
  try {
    const [method, url] = api.split(" ");
    const reply = await call(method, url, bodyOf(form, method));
    form.dispatchEvent(new CustomEvent("done", { detail: reply }));
    if (then) return location.assign(then === "job" ? `/jobs/${reply.job_id}` : then);
    toast(reply.message);
  } catch (error) {
    if (problem) problem.textContent = error.message;
    else toast(error.message, true);
  } finally {
    button.disabled = false;
  }
  refresh();
});

async function refresh() {
  const live = document.querySelectorAll("[data-live]");
  if (!live.length || document.hidden) return;
  const response = await fetch(location.href).catch(() => null);
  if (response?.redirected) return leave();
  if ([403, 404].includes(response?.status)) return location.reload();
  const html = response?.ok && (await response.text().catch(() => null));
  document.getElementById("offline").hidden = Boolean(html);
  if (!html) return;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const version = (page) => page.querySelector("[data-version]")?.dataset.version;
  if (version(fresh) !== version(document)) return location.reload();
  document.dispatchEvent(new CustomEvent("refreshed", { detail: fresh.cloneNode(true) }));
  for (const old of live) {
    const next = fresh.getElementById(old.id);
    if (next && !old.isEqualNode(next) && !old.querySelector(":disabled")) old.replaceWith(next);
  }
}

function keepFresh() {
  const wait = document.querySelector("[data-busy]") ? BUSY_REFRESH_MS : REFRESH_MS;
  setTimeout(() => refresh().finally(keepFresh), wait);
}
keepFresh();

const signIn = document.getElementById("sign-in");
function signInFromLink() {
  if (!signIn || !location.hash) return;
  const ticket = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  call("POST", "/api/session", { ticket }).then(
    () => location.replace(signIn.dataset.then),
    (error) => (signIn.querySelector(".problem").textContent = error.message),
  );
}
addEventListener("hashchange", signInFromLink);
signInFromLink();
