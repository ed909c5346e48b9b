// Follows a feed with nothing but fetch: API_KEY=… node follow.mjs URL
import { setTimeout as sleep } from "node:timers/promises";

const [url, key] = [process.argv[2], process.env.API_KEY];
if (!url || !key || !/^https?:/i.test(url) || !URL.canParse(url))
  fail("usage: API_KEY=… node follow.mjs http://…/stream");

/** The latest state of each row, by the row's own id. */
const rows = new Map();
/** It outlives a connection that brings no row. */
let lastEventId = "";

/** @param {string} frame */
function onFrame(frame) {
  for (const line of frame.split("\n")) {
    if (line.startsWith("id: ")) lastEventId = line.slice(4);
    if (line.startsWith("data: ")) {
      const row = JSON.parse(line.slice(6));
      console.log(rows.has(row.id) ? "changed" : "new    ", JSON.stringify(row));
      rows.set(row.id, row);
    }
  }
}

/** Reads one response, which the server ends after 30 minutes. @param {string} url */
async function read(url) {
  const headers = new Headers({ authorization: `Bearer ${key}` });
  if (lastEventId) headers.set("last-event-id", lastEventId);
  // A keepalive comes every 15 seconds, so 30 without a byte is a dead connection.
  const silence = new AbortController();
  const watchdog = setTimeout(() => silence.abort(), 30_000);
  try {
    const response = await fetch(url, { headers, signal: silence.signal });
    if (response.status >= 500 || response.status === 429) throw new Error(response.statusText);
    // Asking again cannot mend a bad key, or the 410 which says that rows expired unread.
    if (response.status !== 200 || !response.body)
      fail(`${response.status} ${await response.text()}`);
    if (!response.headers.get("content-type")?.startsWith("text/event-stream"))
      fail("this is not a live feed, whose path would end in /stream");
    console.error("connected");
    let unfinished = "";
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      watchdog.refresh();
      const frames = (unfinished + text).split("\n\n");
      unfinished = frames.pop() ?? "";
      frames.forEach(onFrame);
    }
  } finally {
    clearTimeout(watchdog);
  }
}

/** @param {string} message @returns {never} */
function fail(message) {
  console.error(message);
  process.exit(1);
}

process.once("SIGINT", () => {
  console.table([...rows.values()]);
  process.stdout.write("", () => process.exit()); // A pipe may not have taken all of it yet.
});

for (;;) {
  await read(url).catch((error) => {
    console.error(`reconnecting: ${error.cause ?? error}`);
    return sleep(1000);
  });
  // Jitter keeps the clients of a stopping server from coming back all at once.
  await sleep(Math.random() * 500);
}
