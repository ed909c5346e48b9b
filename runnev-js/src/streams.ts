import { acceptGap, RunnevError } from "./errors.js";
import { frames } from "./frames.js";
import { parseKeepingItems } from "./json.js";
import type { Cursor, HistoryOptions, SubscribeOptions } from "./options.js";
import { filterQuery, type Transport } from "./transport.js";
import type { Batch, End, Gap, Metadata, Page } from "./wire.js";

/** An empty poll that ends in fewer milliseconds was not held. A host may hold less than asked. */
const EARLY = 900;

/** Follows a stream over Server-Sent Events. */
export async function* follow<T>(transport: Transport, name: string, options: SubscribeOptions<T>) {
  const { where, parse, onGap } = options;
  let cursor = options.cursor ?? "head";
  const query = { position: true, ...filterQuery(where, "where.") };
  // Not Last-Event-ID: at a closed stream's end that gets a 204 in place of the reason.
  const resume = () => ({ path: ["streams", name], query: { ...query, cursor } });
  for await (const [{ event, data }, isFirst] of frames(transport, resume, options)) {
    if (event === "batch") {
      const batch = parse ? parseKeepingItems(data, 2) : JSON.parse(data);
      if (batch.seq <= Number(cursor)) continue;
      cursor = batch.seq;
      yield withEvents(batch, parse);
    } else if (event === "position") {
      const position: number = JSON.parse(data).cursor;
      const asked = Number(cursor);
      // A host's resume policy may have ignored the cursor.
      if (isFirst && asked >= 0 && position !== asked) {
        const reason = position > asked ? "skipped" : "ahead";
        await acceptGap({ reason, cursor: asked, resumed_after: position }, onGap);
      }
      cursor = position;
    } else if (event === "end") {
      await acceptEnd(JSON.parse(data), cursor, onGap);
    } else if (event === "gap") {
      const gap: Gap = JSON.parse(data);
      await acceptGap(gap, onGap);
      cursor = gap.resumed_after;
    }
  }
}

/** Follows a stream with one long poll after another. */
export async function* poll<T>(transport: Transport, name: string, options: SubscribeOptions<T>) {
  const { signal, onOpen, onEnd, onGap } = options;
  // Seconds, and well short of the silence that counts as a dead connection.
  const hold = Math.min(Math.ceil(transport.idleTimeout / 1500), 60);
  const backoff = transport.backoff(options, Infinity);
  let cursor = options.cursor ?? "head";
  let open = false;
  let end: End;
  try {
    for (;;) {
      let page: Page<T>;
      try {
        const asked = performance.now();
        // The first is not held: one from "head" that is cut would start again from a later head.
        page = await readPage(transport, name, { ...options, cursor }, open ? hold : 0);
        const hasNews = page.batches.length || page.gap || page.more || page.closed;
        if (!hasNews) cursor = page.cursor;
        if (hasNews || (open && performance.now() - asked >= EARLY)) backoff.reset();
        else if (open) throw new RunnevError("network", "the server ended the poll early");
      } catch (error) {
        open = false;
        await backoff.after(error);
        continue;
      }
      if (page.gap) await acceptGap(page.gap, onGap);
      if (!open) onOpen?.();
      open = true;
      cursor = page.gap?.resumed_after ?? cursor;
      for (const batch of page.batches) {
        signal?.throwIfAborted();
        if (batch.seq <= Number(cursor)) continue;
        cursor = batch.seq;
        yield batch;
      }
      cursor = page.cursor;
      if (page.closed && !page.more) break;
    }
    const stream: Metadata = await transport.json({ path: ["streams", name] }, options, Infinity);
    end = { reason: stream.reason ?? "closed", cursor: stream.cursor, note: stream.note };
  } catch (error) {
    if (!(error instanceof RunnevError && error.code === "stream_deleted")) throw error;
    end = { reason: "deleted", cursor: error.cursor, note: null };
  }
  await acceptEnd(end, cursor, onGap);
  onEnd?.(end);
}

/** Reads one page. */
export async function history<T>(transport: Transport, name: string, options: HistoryOptions<T>) {
  const page = await readPage(transport, name, options);
  if (page.gap) await acceptGap(page.gap, options.onGap);
  return page;
}

/** With `wait` it is part of a subscription, which does its own retrying. */
async function readPage<T>(
  transport: Transport,
  name: string,
  options: HistoryOptions<T>,
  wait?: number,
): Promise<Page<T>> {
  const { cursor, before, limit, where, parse } = options;
  const query = { cursor, before, limit, wait, ...filterQuery(where, "where.") };
  const call = { path: ["streams", name, "batches"], query, textAtDepth: parse && 4 };
  const page: Page = await transport.json(call, options, wait === undefined ? undefined : 0);
  return { ...page, batches: page.batches.map((batch) => withEvents(batch, parse)) };
}

/** A deletion takes the unread batches with it, and that is a gap. */
async function acceptEnd(end: End, reader: Cursor, onGap: SubscribeOptions["onGap"]) {
  const cursor = Number(reader);
  const last = end.cursor ?? 0;
  if (end.reason === "deleted" && cursor >= 0 && last > cursor) {
    await acceptGap({ reason: "expired", cursor, resumed_after: last }, onGap);
  }
}

function withEvents<T>(batch: Batch, parse: ((json: string) => T) | undefined): Batch<T> {
  if (!parse) return batch as Batch<T>;
  return { ...batch, events: batch.events.map((json) => parse(json as string)) };
}
