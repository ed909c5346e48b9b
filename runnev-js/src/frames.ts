import { createParser, type EventSourceMessage } from "eventsource-parser";
import { RunnevError } from "./errors.js";
import type { LiveOptions } from "./options.js";
import { type Call, EVENT_STREAM, type Transport } from "./transport.js";

const MAX_FRAME_LENGTH = 2 ** 27;

/** Where a reader is. It changes as the reader takes frames. */
export interface Place {
  /** The request that goes on from here. */
  call(): Call;
  /** False while the server has yet to say where "now" is. */
  fixed(): boolean;
}

/**
 * The frames of a subscription up to its end, over as many connections as that takes.
 *
 * `unauthorized` needs no care here: the response ends, and the next attempt's 401 renews the
 * credential or stops the reader.
 */
export async function* frames(
  transport: Transport,
  place: Place,
  options: LiveOptions<unknown>,
): AsyncGenerator<EventSourceMessage> {
  const { signal, onOpen, onEnd } = options;
  const backoff = transport.backoff(options, Infinity);
  for (;;) {
    const arrived: EventSourceMessage[] = [];
    let state: "waiting" | "answered" | "open" = "waiting";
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
    const announce = () => {
      if (state === "open" || unavailable || !place.fixed()) return;
      state = "open";
      onOpen?.();
    };

    try {
      for await (const chunk of transport.chunks(place.call(), EVENT_STREAM, signal)) {
        if (state === "waiting") state = "answered";
        parser.feed(chunk);
        announce();
        for (const frame of arrived.splice(0)) {
          signal?.throwIfAborted();
          if (frame.event === "unauthorized") continue;
          if (frame.event === "end") {
            const { reason, note = null } = JSON.parse(frame.data);
            onEnd?.({ reason, note });
            return;
          }
          backoff.reset();
          yield frame;
          announce();
        }
      }
      // A 204, which does not say whether the stream was closed or deleted.
      if (state === "waiting") return onEnd?.({ reason: "closed", note: null });
      const why = unavailable ? `is unavailable (${unavailable})` : "ended the response";
      throw new RunnevError("network", `the server ${why}`, { retryAfter });
    } catch (error) {
      await backoff.after(error);
    }
  }
}
