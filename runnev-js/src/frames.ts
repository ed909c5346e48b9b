import { createParser, type EventSourceMessage } from "eventsource-parser";
import { RunnevError } from "./errors.js";
import type { LiveOptions } from "./options.js";
import { type Call, EVENT_STREAM, type Transport } from "./transport.js";

const MAX_FRAME_LENGTH = 2 ** 27;

/**
 * The frames of a subscription up to its end, over as many connections as that takes, each with
 * whether it is its connection's first. `resume` makes the request that goes on from the reader.
 *
 * `unauthorized` needs no care here: the response ends, and the next attempt's 401 renews the
 * credential or stops the reader.
 */
export async function* frames(
  transport: Transport,
  resume: () => Call,
  options: LiveOptions<unknown>,
): AsyncGenerator<[EventSourceMessage, boolean]> {
  const { signal, onOpen, onEnd } = options;
  const backoff = transport.backoff(options, Infinity);
  for (;;) {
    const arrived: EventSourceMessage[] = [];
    let isAnswered = false;
    let isFirst = true;
    let unavailable: string | undefined;
    let retryAfter: number | undefined;
    // A parser per connection, so that half a frame dies with its connection.
    const parser = createParser({
      maxBufferSize: MAX_FRAME_LENGTH,
      onEvent: (frame) => arrived.push(frame),
      onRetry: (delay) => {
        retryAfter = delay;
      },
      onComment: (comment) => {
        if (comment === "keepalive") backoff.reset();
        unavailable ??= /^unavailable (\w+)/.exec(comment)?.[1];
      },
      onError: (cause) => {
        if (cause.type !== "max-buffer-size-exceeded") return;
        throw new RunnevError("unexpected_response", cause.message);
      },
    });

    try {
      for await (const chunk of transport.chunks(resume(), EVENT_STREAM, signal)) {
        isAnswered = true;
        parser.feed(chunk);
        for (const frame of arrived.splice(0)) {
          signal?.throwIfAborted();
          if (frame.event === "unauthorized") continue;
          // Every connection starts with a position, so that is no sign that the trouble is over.
          if (!isFirst || frame.event !== "position") backoff.reset();
          yield [frame, isFirst];
          if (frame.event === "end") {
            const { reason, cursor, note = null } = JSON.parse(frame.data);
            onEnd?.({ reason, cursor, note });
            return;
          }
          if (isFirst) onOpen?.();
          isFirst = false;
        }
      }
      // A 204, which does not say whether the stream was closed or deleted.
      if (!isAnswered) return onEnd?.({ reason: "ended", note: null });
      const why = unavailable ? `is unavailable (${unavailable})` : "ended the response";
      throw new RunnevError("network", `the server ${why}`, { retryAfter });
    } catch (error) {
      await backoff.after(error);
    }
  }
}
