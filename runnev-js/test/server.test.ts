import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { type End, type Gap, GapError, Runnev } from "runnev";
import { assertWhole, COUNT, IMPATIENT, ordeal, SEED } from "./support/ordeal.js";
import { startProxy } from "./support/proxy.js";
import { collect, seqs } from "./support/script.js";
import { KEY, startServer } from "./support/server.js";

const { origin, url, runnev, stop } = await startServer();
after(stop);

test("behind a faulty proxy, every batch is stored once and read once", async (t) => {
  const proxy = await startProxy(origin, SEED);
  t.after(proxy.stop);
  proxy.faulty = true;
  const client = new Runnev({ url: `${proxy.origin}/v1`, credential: KEY, ...IMPATIENT });
  assertWhole(await ordeal(client, "ordeal", COUNT));
  assert.deepEqual(proxy.unseen(), []);
});

for (const longPoll of [false, true]) {
  const mode = longPoll ? "polling" : "streaming";

  test(`${mode}: from the head to a close, with a filter`, async () => {
    const name = `head ${mode} é?#%2F`;
    await runnev.publish(name, [{ kind: "a" }]);
    const ends: End[] = [];
    const onOpen = async () => {
      await runnev.publish(name, [{ kind: "b" }]);
      await runnev.publish(name, [{ kind: "a" }, { kind: "b" }, { kind: "c&d" }]);
      await runnev.close(name, { note: "done" });
    };
    const where = { kind: ["a", "c&d"] };
    const batches = runnev.subscribe(name, { longPoll, where, onOpen, onEnd: (e) => ends.push(e) });
    const got = (await collect(batches)).map(({ seq, events }) => [seq, events]);
    assert.deepEqual(got, [[3, [{ kind: "a" }, { kind: "c&d" }]]]);
    assert.deepEqual(ends, [{ reason: "closed", cursor: 3, note: "done" }]);
    assert.equal((await runnev.streams({ prefix: `head ${mode}` })).streams[0]?.name, name);
  });

  test(`${mode}: waits for a stream, and ends when it is deleted`, async () => {
    const name = `deleted ${mode}`;
    const reasons: string[] = [];
    const onOpen = () => void runnev.publish(name, [1]);
    const onEnd = ({ reason }: End) => reasons.push(reason);
    for await (const _ of runnev.subscribe(name, { longPoll, onOpen, onEnd })) {
      await runnev.delete(name);
    }
    assert.deepEqual(reasons, ["deleted"]);
  });

  test(`${mode}: a gap is an error unless it is handled`, async () => {
    const name = `gap ${mode}`;
    await runnev.configure(name, { max_batches: 1 });
    for (const n of [1, 2, 3]) await runnev.publish(name, [n], { close: n === 3 });
    while ((await runnev.metadata(name)).oldest !== 3) await sleep(50);

    await assert.rejects(runnev.subscribe(name, { cursor: 1, longPoll }).next(), GapError);
    await assert.rejects(runnev.history(name, { cursor: 1 }), GapError);
    for (const [cursor, reason] of [
      [1, "expired"],
      [9, "ahead"],
    ] as const) {
      const gaps: Gap[] = [];
      const batches = runnev.subscribe(name, { cursor, longPoll, onGap: (gap) => gaps.push(gap) });
      assert.deepEqual(await seqs(batches), [3]);
      assert.deepEqual(gaps, [{ reason, cursor, resumed_after: 2 }]);
    }
  });

  test(`${mode}: aborting ends a waiting loop`, async () => {
    const signal = AbortSignal.timeout(100);
    const batches = runnev.subscribe("silent", { longPoll, signal });
    await assert.rejects(batches.next(), { name: "TimeoutError" });
  });
}

test("a deletion is a gap for those who had not read everything", async () => {
  for (const n of [1, 2, 3]) await runnev.publish("gone", [n]);
  await runnev.delete("gone");
  for (const cursor of ["head", "oldest", -1, 3] as const) {
    assert.deepEqual(await seqs(runnev.subscribe("gone", { cursor })), []);
  }
  const gap = { reason: "expired", cursor: 1, resumed_after: 3 };
  for (const longPoll of [false, true]) {
    await assert.rejects(runnev.subscribe("gone", { cursor: 1, longPoll }).next(), { gap });
  }
  const seen: unknown[] = [];
  const see = (what: Gap | End) => seen.push(what);
  await seqs(runnev.subscribe("gone", { cursor: 1, onGap: see, onEnd: see }));
  assert.deepEqual(seen, [gap, { reason: "deleted", cursor: 3, note: null }]);
});

test("outlives its token", async () => {
  let tokens = 0;
  const credential = async () => {
    if (++tokens === 2) await runnev.publish("renewed", [1], { close: true });
    return (await runnev.token(["renew*"], { ttlSeconds: tokens === 1 ? 2 : 60 })).token;
  };
  const reader = new Runnev({ url, credential });
  assert.deepEqual(await seqs(reader.subscribe("renewed", { cursor: 0 })), [1]);
  await assert.rejects(reader.publish("renewed", [2]), { code: "forbidden" });
});

test("publishes under a key and a condition, and pages both ways", async () => {
  const spelled = '{"2":1.10,"1":9007199254740993}';
  const options = { idempotencyKey: "k", expectedCursor: 0, stringify: String };
  await runnev.publish("pages", [spelled, "[]"], options);
  assert.equal((await runnev.publish("pages", [spelled, "[]"], options)).duplicate, true);
  const conflict = { code: "cursor_conflict", cursor: 1 };
  await assert.rejects(runnev.publish("pages", [2], { expectedCursor: 0 }), conflict);
  await runnev.publish("pages", [2]);

  const first = await runnev.history("pages", { limit: 1, parse: String });
  assert.deepEqual([first.batches[0]?.events, first.more], [[spelled, "[]"], true]);
  const { batches } = await runnev.history("pages", { before: "head" });
  assert.deepEqual(
    batches.map(({ seq }) => seq),
    [2, 1],
  );
});

test("keeps projects apart", async () => {
  const other = new Runnev({ url: `${url}/`, credential: KEY, project: "café 50%" });
  await other.publish("theirs", [1]);
  assert.equal((await other.metadata("theirs")).cursor, 1);
  await assert.rejects(runnev.metadata("theirs"), { code: "stream_not_found" });
});

test("a feed goes from its past to live, row by row, behind a faulty proxy", async (t) => {
  const proxy = await startProxy(origin, SEED);
  t.after(proxy.stop);
  proxy.faulty = true;
  const filters = { status: "failed" };
  await runnev.publish("deliveries", [{ status: "failed" }, { status: "sent" }]);
  const past = await runnev.feedHistory("deliveries", { filters });
  assert.deepEqual(past.data, [filters]);

  const rows = Array.from({ length: 500 }, (_, n) => ({ n, status: "failed", text: "é€🦀" }));
  await runnev.publish("deliveries", [{ status: "sent" }, ...rows], { close: true });
  const client = new Runnev({ url: `${proxy.origin}/v1`, credential: KEY, ...IMPATIENT });
  const got = await collect(
    client.feed("deliveries", { filters, lastEventId: past.last_event_id }),
  );
  assert.deepEqual(
    got.map(({ data }) => data),
    rows,
  );
});
