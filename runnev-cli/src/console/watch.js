// One stream: following it, paging back and publishing to it.

import { byId, messageOf, typed } from "./dom.js";
import { Log } from "./log.js";
import { Plot } from "./plot.js";
import { RunnevError } from "./runnev.min.js";

/** @typedef {import("runnev").Runnev} Runnev */

const DRAW_MS = 200;

/**
 * Drives a fresh copy of the stream template until `signal` aborts.
 * @param {Runnev} runnev
 * @param {string} name
 * @param {AbortSignal} signal
 */
export async function watch(runnev, name, signal) {
  const log = new Log();
  const plot = new Plot();
  const problem = byId("problem");
  let cursor = "–";
  const timer = setInterval(() => {
    log.draw();
    plot.draw();
    byId("cursor").textContent = cursor;
  }, DRAW_MS);
  signal.addEventListener("abort", () => clearInterval(timer));

  /** @param {number} before */
  const read = (before) => runnev.history(name, { before, parse: String, signal });
  onAction(typed("older", HTMLButtonElement), problem, () => log.showOlder(read));
  byId("retry").onclick = () => dispatchEvent(new Event("hashchange"));
  byId("name").textContent = name;
  setUpPublishing(runnev, name, problem);

  showState("connecting");
  try {
    const head = await headOf(runnev, name, signal);
    cursor = String(head);
    if (head > 0) log.start(await read(head + 1));
    const batches = runnev.subscribe(name, {
      cursor: head,
      parse: String,
      signal,
      onOpen: () => showState("live"),
      onRetry: (error) => showState("reconnecting", error.message),
      onEnd: ({ reason, note }) => showState(reason, note),
      onGap: (gap) => log.add(gap),
    });
    for await (const batch of batches) {
      log.add(batch);
      plot.count(batch.events.length);
      cursor = String(batch.seq);
    }
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof RunnevError && error.code === "stream_deleted") showState("deleted");
    else showState("failed", messageOf(error));
  }
}

/**
 * @param {Runnev} runnev
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function headOf(runnev, name, signal) {
  try {
    return (await runnev.metadata(name, { signal })).cursor;
  } catch (error) {
    if (error instanceof RunnevError && error.code === "stream_not_found") return 0;
    throw error;
  }
}

/**
 * @param {string} state
 * @param {string | null} detail
 */
function showState(state, detail = null) {
  Object.assign(byId("state"), { className: state, textContent: state });
  byId("detail").textContent = detail;
  byId("retry").hidden = state !== "failed";
  byId("publish").hidden = ["closed", "abandoned", "deleted"].includes(state);
}

/**
 * @param {Runnev} runnev
 * @param {string} name
 * @param {HTMLElement} problem
 */
function setUpPublishing(runnev, name, problem) {
  const input = typed("event", HTMLTextAreaElement);
  const send = typed("send", HTMLButtonElement);
  onAction(send, problem, async () => {
    const json = input.value.trim();
    try {
      // Only a check: the text itself is sent, so that its spelling is kept.
      JSON.parse(json);
    } catch (error) {
      throw new Error(`An event is one JSON value, and text needs quotes. ${messageOf(error)}`);
    }
    await runnev.publish(name, [json], { stringify: String });
    if (input.value.trim() === json) input.value = "";
  });
  input.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) send.click();
  };
}

/**
 * Runs `action` on a click, one at a time, and shows its failure.
 * @param {HTMLButtonElement} button
 * @param {HTMLElement} problem
 * @param {() => Promise<void>} action
 */
function onAction(button, problem, action) {
  button.onclick = async () => {
    button.disabled = true;
    problem.textContent = "";
    try {
      await action();
    } catch (error) {
      problem.textContent = messageOf(error);
    }
    button.disabled = false;
  };
}
