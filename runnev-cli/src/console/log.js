// A bounded window on a stream's batches, newest first.

import { byId, element } from "./dom.js";
import { payload } from "./payload.js";

/** @typedef {import("runnev").Batch<string>} Batch */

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
  /** @type {(Batch | import("runnev").Gap)[]} Arrived and not yet drawn, oldest first. */
  #arrived = [];
  #sincePause = 0;
  paused = false;

  /** @param {Batch | import("runnev").Gap} item */
  add(item) {
    if (this.paused) this.#sincePause++;
    else if (this.#arrived.push(item) > MAX_ROWS + 1) this.#arrived.shift();
  }

  pause() {
    this.paused = true;
    byId("pause").textContent = "Back to newest";
    this.draw();
  }

  /** Drawing on a timer, and not for each batch, keeps the page alive under a fast stream. */
  draw() {
    const rows = this.#arrived.splice(0).map((item) => ("seq" in item ? row(item) : gapRow(item)));
    this.#list.prepend(...rows.reverse());
    while (this.#list.children.length > MAX_ROWS) {
      this.#list.lastElementChild?.remove();
      this.#older.hidden = false;
    }
    const held = `paused, ${this.#sincePause.toLocaleString()} new`;
    byId("held").textContent = this.paused ? held : "";
  }

  /** The lowest sequence shown. */
  oldest() {
    return Number(Array.from(this.#list.querySelectorAll("b")).at(-1)?.textContent ?? 0);
  }

  /** @param {import("runnev").Page<string>} page */
  addOlder({ batches, more }) {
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

/** @param {import("runnev").Gap} gap */
function gapRow({ reason, cursor, resumed_after }) {
  const text = `Gap (${reason}): from ${cursor} the stream goes on after ${resumed_after}`;
  return element("li", { className: "gap" }, [text]);
}
