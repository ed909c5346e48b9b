import { acceptGap, RunnevError } from "./errors.js";
import { frames } from "./frames.js";
import { parseKeepingItems } from "./json.js";
import type { HistoryOptions, SubscribeOptions } from "./options.js";
import { type Transport, whereQuery } from "./transport.js";
import type { Batch, Gap, Metadata, Page } from "./wire.js";

/** Follows a stream over Server-Sent Events. */
export async function* follow<T>(transport: Transport, name: string, options: SubscribeOptions<T>) {
  const { where, parse, onGap } = options;
  let cursor = options.cursor ?? "head";
  const place = {
    // Not Last-Event-ID: at a closed stream's end that gets a 204 in place of the reason.
    call: () => ({ path: ["streams", name], query: { cursor, ...whereQuery(where) } }),
    fixed: () => cursor !== "head",
  };
  for await (const { event, data } of frames(transport, place, options)) {
    if (event === "batch") {
      const batch = parse ? parseKeepingItems(data, 2) : JSON.parse(data);
      if (batch.seq <= Number(cursor)) continue;
      cursor = batch.seq;
      yield withEvents(batch, parse);
    } else if (event === "position") {
      cursor = JSON.parse(data).cursor;
    } else if (event === "gap") {
      const gap: Gap = JSON.parse(data);
      await acceptGap(gap, onGap);
      cursor = gap.resumed_after;
    }
  }
}

/** Follows a stream with one long poll after another. */
export async function* poll<T>(transport: Transport, name: string, options: SubscribeOptions<T>) {
  const { signal, onOpen, onEnd } = options;
  const metadata = (): Promise<Metadata> =>
    transport.json({ path: ["streams", name] }, options, Infinity);
  // Seconds, and well short of the silence that counts as a dead connection.
  const wait = Math.min(Math.ceil(transport.idleTimeout / 1500), 60);
  let cursor = options.cursor ?? "head";
  let open = false;
  const onRetry = (error: RunnevError, delay: number) => {
    open = false;
    options.onRetry?.(error, delay);
  };
  // For a server that does not hold a poll, as one that drains.
  const backoff = transport.backoff({ signal, onRetry }, Infinity);
  try {
    // Fixed first: a poll from "head" that is cut would start again from a later head.
    if (cursor === "head") {
      cursor = await metadata().then(
        (stream) => stream.cursor,
        (error) => (hasCode(error, "stream_not_found") ? 0 : Promise.reject(error)),
      );
      open = true;
      onOpen?.();
    }
    for (;;) {
      const asked = performance.now();
      const page: Page<T> = await history(transport, name, { ...options, cursor, onRetry }, wait);
      const isEmpty = !(page.batches.length || page.gap || page.more || page.closed);
      if (isEmpty && performance.now() - asked < wait * 500) {
        await backoff.after(new RunnevError("network", "the server ended the poll early"));
        continue;
      }
      backoff.reset();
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
    const { reason, note } = await metadata();
    onEnd?.({ reason: reason ?? "closed", note });
  } catch (error) {
    if (!hasCode(error, "stream_deleted")) throw error;
    onEnd?.({ reason: "deleted", note: null });
  }
}

/** Reads one page. With `wait` it is part of a subscription, and so never gives up. */
export async function history<T>(
  transport: Transport,
  name: string,
  options: HistoryOptions<T>,
  wait?: number,
): Promise<Page<T>> {
  const { cursor, before, limit, where, parse, onGap } = options;
  const query = { cursor, before, limit, wait, ...whereQuery(where) };
  const call = { path: ["streams", name, "batches"], query, textAtDepth: parse && 4 };
  const page: Page = await transport.json(call, options, wait && Infinity);
  if (page.gap) await acceptGap(page.gap, onGap);
  return { ...page, batches: page.batches.map((batch) => withEvents(batch, parse)) };
}

function withEvents<T>(batch: Batch, parse: ((json: string) => T) | undefined): Batch<T> {
  if (!parse) return batch as Batch<T>;
  return { ...batch, events: batch.events.map((json) => parse(json as string)) };
}

function hasCode(error: unknown, code: string): boolean {
  return error instanceof RunnevError && error.code === code;
}
