import { acceptGap } from "./errors.js";
import { frames } from "./frames.js";
import type { FeedHistoryOptions, FeedOptions } from "./options.js";
import type { Transport } from "./transport.js";
import type { FeedPage, Row } from "./wire.js";

/** Follows a feed, one row at a time. */
export async function* followFeed<T>(
  transport: Transport,
  name: string,
  options: FeedOptions<T>,
): AsyncGenerator<Row<T>, void> {
  const { filters, parse = JSON.parse, onGap } = options;
  const after = options.after instanceof Date ? options.after.toISOString() : options.after;
  let last = options.lastEventId;
  const place = {
    call: () => ({
      path: [name, "stream"],
      // Without `control`, a position has no data and a gap has no frame.
      query: { ...filters, after, control: true },
      headers: last ? { "last-event-id": last } : {},
    }),
    fixed: () => Boolean(last),
  };
  for await (const { event, id, data } of frames(transport, place, options)) {
    if (event === "gap") await acceptGap(JSON.parse(data), onGap);
    if (!id || id === last) continue;
    last = id;
    if (!event) yield { id, data: parse(data) };
  }
}

/** Reads one page of a feed's past. */
export async function feedHistory<T>(
  transport: Transport,
  name: string,
  options: FeedHistoryOptions<T>,
): Promise<FeedPage<T>> {
  const { filters, before, limit, parse = JSON.parse } = options;
  const call = { path: [name], query: { ...filters, before, limit }, textAtDepth: 2 };
  const page: FeedPage<string> = await transport.json(call, options);
  return { ...page, data: page.data.map((json) => parse(json)) };
}
