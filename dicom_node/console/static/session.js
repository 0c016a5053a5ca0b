// No page goes on showing patients after its session: not in another tab, and not after Back.

const CHECK_MS = 5000;
const signOut = document.getElementById("sign-out");

// Empties the page first, as the node may be slow to answer, or away.
export function leave() {
  document.body.replaceChildren();
  location.replace(`/sign-in?then=${encodeURIComponent(location.pathname)}`);
}

async function check() {
  const response = await fetch("/api/session").catch(() => null);
  if (response?.status === 401) leave();
}

// What a tab keeps, such as the names of uploaded files, ends with the session.
if (!signOut) sessionStorage.clear();

if (signOut) {
  const tabs = new BroadcastChannel("signed out");
  tabs.onmessage = leave;
  signOut.addEventListener("done", () => tabs.postMessage(null));
  // A session also ends by its age, a restart or a new secret.
  setInterval(check, CHECK_MS);
  // The back-forward cache keeps a page as it was left, and shows it without asking the node.
  addEventListener("pagehide", (event) => event.persisted && document.body.replaceChildren());
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
