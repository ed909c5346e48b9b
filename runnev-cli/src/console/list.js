// The list of streams, kept fresh.

import { byId, element, messageOf, typed } from "./dom.js";

const REFRESH_MS = 2000;
const compact = new Intl.NumberFormat(undefined, { notation: "compact" });

/** The stream that the address names. */
export function selectedStream() {
  return new URLSearchParams(location.hash.slice(1)).get("stream");
}

/** @param {string} stream */
const addressOf = (stream) => `#${new URLSearchParams({ stream })}`;

/** @param {import("runnev").Runnev} runnev */
export function listStreams(runnev) {
  const prefix = typed("prefix", HTMLInputElement);
  /** @type {string | undefined} */
  let after;
  let latest = new AbortController();

  /** @param {string} [start] The name after which the page starts. */
  async function load(start) {
    after = start;
    latest.abort();
    latest = new AbortController();
    const { signal } = latest;
    try {
      const page = await runnev.streams({ prefix: prefix.value.trim(), after, signal });
      render(page.streams);
      byId("list-note").textContent = page.streams.length ? "" : "No streams here.";
      byId("first-streams").hidden = !after;
      byId("next-streams").hidden = !page.next;
      byId("next-streams").onclick = () => load(page.next ?? undefined);
    } catch (error) {
      if (!signal.aborted) byId("list-note").textContent = messageOf(error);
    }
    setTimeout(() => signal.aborted || load(after), REFRESH_MS);
  }

  prefix.oninput = () => load();
  byId("first-streams").onclick = () => load();
  byId("find").onsubmit = (event) => {
    event.preventDefault();
    if (!prefix.value.trim()) return;
    location.hash = addressOf(prefix.value.trim());
    prefix.value = "";
    load();
  };
  addEventListener("hashchange", () => load(after));
  load();
}

/**
 * Links that stay are updated in place, so that a refresh takes neither focus nor a click.
 * @param {import("runnev").Metadata[]} streams
 */
function render(streams) {
  const list = byId("streams");
  const links = new Map(Array.from(list.querySelectorAll("a"), (link) => [link.title, link]));
  const names = new Set(streams.map(({ name }) => name));
  for (const [name, link] of links) if (!names.has(name)) link.remove();

  streams.forEach(({ name, cursor, closed }, index) => {
    let link = links.get(name);
    if (!link) {
      const parts = [element("span", {}, [name]), element("small")];
      link = element("a", { href: addressOf(name), title: name }, parts);
      list.insertBefore(link, list.children[index] ?? null);
    }
    link.classList.toggle("closed", closed);
    link.setAttribute("aria-current", String(name === selectedStream()));
    link.lastElementChild?.replaceChildren(compact.format(cursor));
  });
}
