import type { Gap } from "./wire.js";

interface Details {
  status?: number | undefined;
  requestId?: string | undefined;
  cursor?: number | undefined;
  retryAfter?: number | undefined;
  cause?: unknown;
}

/** A refusal from the server, or a failure to reach it. */
export class RunnevError extends Error {
  override name = "RunnevError";
  /**
   * The protocol's code, such as `stream_closed`, or one of the client's own: `network`, `gap`,
   * and `unexpected_response` for an answer that is not Runnev's.
   */
  readonly code: string;
  /** The HTTP status, if there was an answer. */
  declare readonly status?: number;
  /** Finds the request in the server's log. */
  declare readonly requestId?: string;
  /** The stream's real cursor, with `cursor_conflict` or a page's `stream_deleted`. */
  declare readonly cursor?: number;
  /** Milliseconds that the server asked the client to stay away. */
  declare readonly retryAfter?: number;

  constructor(code: string, message: string, details: Details = {}) {
    super(message);
    this.code = code;
    Object.assign(this, details);
  }
}

/** The batches that follow the reader's cursor cannot be given, and there is no `onGap`. */
export class GapError extends RunnevError {
  override name = "GapError";
  readonly gap: Gap;

  constructor(gap: Gap) {
    super(
      "gap",
      `gap (${gap.reason}): the reader was at ${gap.cursor} and the stream goes on after ` +
        `${gap.resumed_after}; pass onGap to accept that`,
    );
    this.gap = gap;
  }
}

/** Throws unless the caller handles gaps. */
export function acceptGap(gap: Gap, onGap: ((gap: Gap) => unknown) | undefined): unknown {
  if (!onGap) throw new GapError(gap);
  return onGap(gap);
}

/** Whether the same request may fare better later. */
export function isPassing(error: unknown): error is RunnevError {
  if (!(error instanceof RunnevError)) return false;
  const { code, status = 0 } = error;
  return code === "network" || status >= 500 || status === 429 || status === 408;
}
