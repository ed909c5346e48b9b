// Signing in, and which stream is shown.

import { byId, messageOf, showTemplate, typed } from "./dom.js";
import { listStreams, selectedStream } from "./list.js";
import { Runnev } from "./runnev.min.js";
import { watch } from "./watch.js";

const SAVED = "runnev.login";

/** @param {{ credential: string, project: string }} login */
async function signIn(login) {
  const runnev = new Runnev({ url: "v1", retryFor: 5000, ...login });
  try {
    await runnev.streams({ limit: 1 });
  } catch (error) {
    byId("login").hidden = false;
    // The browser's own words for this are about ISO-8859-1.
    const unsendable = error instanceof TypeError;
    byId("login-error").textContent = unsendable ? "That is not a key." : messageOf(error);
    return;
  }
  sessionStorage.setItem(SAVED, JSON.stringify(login));
  byId("login").hidden = true;
  byId("app").hidden = false;
  byId("project-name").textContent = login.project || location.host;
  listStreams(runnev);

  let shown = new AbortController();
  const show = () => {
    shown.abort();
    shown = new AbortController();
    const name = selectedStream();
    document.title = name ? `${name} · Runnev` : "Runnev";
    showTemplate(name ? "stream" : "no-stream");
    if (name) watch(runnev, name, shown.signal);
  };
  addEventListener("hashchange", show);
  show();
}

byId("login").onsubmit = async (event) => {
  event.preventDefault();
  /** @param {string} id */
  const field = (id) => typed(id, HTMLInputElement).value.trim();
  byId("login").inert = true;
  await signIn({ credential: field("key"), project: field("project") });
  byId("login").inert = false;
  byId("key").focus();
};

byId("logout").onclick = () => {
  sessionStorage.removeItem(SAVED);
  location.reload();
};

const saved = sessionStorage.getItem(SAVED);
if (saved) await signIn(JSON.parse(saved));
else byId("login").hidden = false;
byId("key").focus();
