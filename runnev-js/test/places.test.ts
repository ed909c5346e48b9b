import assert from "node:assert/strict";
import { test } from "node:test";
import { END, position, problem, scripted, seqs, sse } from "./support/script.js";

const empty = (cursor: number) =>
  Response.json({ batches: [], cursor, more: false, closed: false });

test("only a first position that was not asked for is a gap", async () => {
  for (const cursor of ["oldest", -1, 4] as const) {
    for (const [chosen, reason] of [
      [9, "skipped"],
      [2, "ahead"],
    ] as const) {
      const { runnev, queries } = scripted([
        sse(position(4), position(6)),
        sse(position(chosen), END),
      ]);
      const gap = { reason, cursor: 6, resumed_after: chosen };
      await assert.rejects(runnev.subscribe("s", { cursor }).next(), { gap });
      assert.deepEqual(queries("position"), ["true", "true"]);
    }
  }
});

test("opens with a poll that is not held, and pauses after one that ends early", async () => {
  const { runnev, queries } = scripted([
    empty(4),
    empty(6),
    empty(6),
    problem(503, "draining"),
    problem(410, "stream_deleted"),
  ]);
  const seen: string[] = [];
  const onOpen = () => seen.push("open");
  await seqs(runnev.subscribe("s", { longPoll: true, onOpen, onRetry: () => seen.push("retry") }));
  assert.deepEqual(seen, ["open", "retry", "open", "retry"]);
  assert.deepEqual(queries("wait"), ["0", "20", "0", "20", "0"]);
  assert.deepEqual(queries("cursor"), ["head", "4", "6", "6", "6"]);
});

test("a poll that the host holds for only a second is no trouble", async (t) => {
  const { runnev, requests, queries } = scripted([
    empty(4),
    empty(4),
    problem(410, "stream_deleted"),
  ]);
  t.mock.method(performance, "now", () => requests.length * 1000);
  await seqs(runnev.subscribe("s", { longPoll: true }));
  assert.deepEqual(queries("wait"), ["0", "20", "20"]);
});
