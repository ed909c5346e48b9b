import { acceptGap } from "./errors.js";
import { frames } from "./frames.js";
import type { FeedHistoryOptions, FeedOptions } from "./options.js";
import { filterQuery, type Transport } from "./transport.js";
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
  // Without `control`, a position has no data and a gap has no frame.
  const query = { ...filterQuery(filters), after, control: true, position: true };
  const resume = () => ({
    path: [name, "stream"],
    query,
    headers: last ? { "last-event-id": last } : {},
  });
  for await (const [{ event, id, data }] of frames(transport, resume, options)) {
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
  const call = { path: [name], query: { ...filterQuery(filters), before, limit }, textAtDepth: 2 };
  const page: FeedPage<string> = await transport.json(call, options);
  return { ...page, data: page.data.map((json) => parse(json)) };
}
