// A bounded window on a stream's batches, newest first.

import { byId, element } from "./dom.js";
import { payload } from "./payload.js";

/** @typedef {import("runnev").Batch<string>} Batch */
/** @typedef {import("runnev").Page<string>} Page */
/** @typedef {import("runnev").Gap} Gap */

const MAX_ROWS = 200;
const EVENTS_AT_FIRST = 5;
const EVENTS_PER_CLICK = 200;
const clock = new Intl.DateTimeFormat(undefined, {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
  hourCycle: "h23",
});

export class Log {
  #list = byId("batches");
  #older = byId("older");
  #toggle = byId("pause");
  /** @type {(Batch | Gap)[]} Oldest first. They are kept during a pause, to come back to. */
  #newest = [];
  #hasOlder = false;
  #undrawn = 0;
  #paused = false;

  constructor() {
    this.#toggle.onclick = () => (this.#paused ? this.#resume() : this.pause());
    // An event that is opened must stay where it is.
    this.#list.addEventListener("toggle", () => this.pause(), { capture: true });
  }

  /** @param {Page} page The newest batches at the time of opening. */
  start({ batches, more }) {
    this.#hasOlder = more;
    for (const batch of batches.reverse()) this.add(batch);
    this.draw();
  }

  /** @param {Batch | Gap} item */
  add(item) {
    this.#undrawn++;
    if (this.#newest.push(item) <= MAX_ROWS) return;
    this.#newest.shift();
    this.#hasOlder = true;
  }

  pause() {
    this.#paused = true;
    this.#toggle.textContent = "Back to newest";
  }

  #resume() {
    this.#paused = false;
    this.#toggle.textContent = "Pause";
    this.#list.replaceChildren();
    this.#undrawn = this.#newest.length;
    this.draw();
    byId("scroll").scrollTop = 0;
  }

  /** Drawing on a timer, and not for each batch, keeps the page alive under a fast stream. */
  draw() {
    byId("held").textContent = this.#paused ? `Paused, ${this.#undrawn.toLocaleString()} new` : "";
    if (this.#paused || this.#undrawn === 0) return;
    const items = this.#newest.slice(-this.#undrawn).reverse();
    this.#undrawn = 0;
    this.#list.prepend(...items.map((item) => ("seq" in item ? row(item) : gapRow(item))));
    while (this.#list.children.length > MAX_ROWS) this.#list.lastElementChild?.remove();
    this.#older.hidden = !this.#hasOlder;
  }

  /** @param {(before: number) => Promise<Page>} read */
  async showOlder(read) {
    this.pause();
    const last = this.#list.lastElementChild;
    const oldest = Array.from(this.#list.querySelectorAll("b")).at(-1);
    const { batches, more } = await read(Number(oldest?.textContent ?? 0));
    // The window has gone back to the newest meanwhile.
    if (last !== this.#list.lastElementChild) return;
    this.#list.append(...batches.map(row));
    while (this.#list.children.length > MAX_ROWS) this.#list.firstElementChild?.remove();
    this.#older.hidden = !more;
  }
}

/** @param {Batch} batch */
function row({ seq, ts, events }) {
  const cell = element("div");
  let shown = 0;
  const more = element("button", { type: "button", onclick: () => show(EVENTS_PER_CLICK) });
  /** @param {number} count */
  const show = (count) => {
    cell.append(...events.slice(shown, shown + count).map(payload), more);
    shown += count;
    more.textContent = `${(events.length - shown).toLocaleString()} more`;
    if (shown >= events.length) more.remove();
  };
  show(EVENTS_AT_FIRST);

  const date = new Date(ts);
  const today = date.toDateString() === new Date().toDateString();
  const when = `${today ? "" : `${date.toLocaleDateString()} `}${clock.format(date)}`;
  const time = element("time", { dateTime: ts, title: ts }, [when]);
  return element("li", {}, [element("b", {}, [String(seq)]), time, cell]);
}

/** @param {Gap} gap */
function gapRow({ reason, cursor, resumed_after }) {
  const text = `Gap (${reason}): from ${cursor} the stream goes on after ${resumed_after}`;
  return element("li", { className: "gap" }, [text]);
}
