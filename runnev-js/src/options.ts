import type { RunnevError } from "./errors.js";
import type { End, Gap } from "./wire.js";

/** The last sequence dealt with; `"head"` for new batches only; `"oldest"` or -1 for all kept. */
export type Cursor = number | "head" | "oldest";

/** Values by name. An array means any of its values. An empty value is refused. */
export type Filters = Record<string, Scalar | Scalar[]>;
export type Scalar = string | number | boolean | null;

export interface ClientOptions {
  /** The mount point, such as `https://example.com/v1`. In a page it may be relative. */
  url: string | URL;
  /** An API key or a token, or a function that is asked for one now and whenever it expires. */
  credential?: string | (() => string | Promise<string>) | undefined;
  project?: string | undefined;
  /** Milliseconds without a byte after which a connection counts as dead. Default 30,000. */
  idleTimeout?: number | undefined;
  /** Milliseconds before the first retry. It doubles, up to 40 times this. Default 250. */
  retryDelay?: number | undefined;
  /** Milliseconds for which a request is retried. Subscriptions never give up. Default 60,000. */
  retryFor?: number | undefined;
  /** Replaces `fetch`, for instance to send cookies to another origin. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

export interface RequestOptions {
  /** Aborting makes the call, or the loop, throw the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Told of each trouble that will be retried, and in how many milliseconds. */
  onRetry?: ((error: RunnevError, delay: number) => void) | undefined;
}

export interface ReadOptions<T> extends RequestOptions {
  /** Makes an event from its JSON text, exactly as stored. Default `JSON.parse`. */
  parse?: ((json: string) => T) | undefined;
  /** Accepts a gap, and reading goes on once it returns. Without it a gap is a `GapError`. */
  onGap?: ((gap: Gap) => unknown) | undefined;
}

export interface LiveOptions<T> extends ReadOptions<T> {
  /** Called on each connection, once the place is fixed: no later publish can be missed. */
  onOpen?: (() => void) | undefined;
  /** Called before the loop ends because the stream is over. */
  onEnd?: ((end: End) => void) | undefined;
}

export interface SubscribeOptions<T = unknown> extends LiveOptions<T> {
  /** Default `"head"`. */
  cursor?: Cursor | undefined;
  /** Keeps the events that have these values at these dotted paths. */
  where?: Filters | undefined;
  /** Long-polls, for networks that hold streamed responses back. */
  longPoll?: boolean | undefined;
}

export interface HistoryOptions<T = unknown> extends ReadOptions<T> {
  /** Reads forwards from here. Default `"oldest"`. */
  cursor?: Cursor | undefined;
  /** Reads backwards from here instead, newest first. */
  before?: number | "head" | undefined;
  limit?: number | undefined;
  where?: Filters | undefined;
}

export interface PublishOptions<T = unknown> extends RequestOptions {
  /** Your own key, to retry across your restarts while its batch is kept. Default: random. */
  idempotencyKey?: string | undefined;
  /** Publishes only if this is the stream's newest sequence. */
  expectedCursor?: number | undefined;
  /** Makes this batch the last. */
  close?: boolean | undefined;
  /** Makes an event's JSON text. Default `JSON.stringify`. */
  stringify?: ((event: T) => string) | undefined;
}

export interface FeedOptions<T = unknown> extends LiveOptions<T> {
  /** Goes on after this row. Default: from now on. */
  lastEventId?: string | undefined;
  /** Without `lastEventId`, starts after this time, which is at most a day ago. */
  after?: Date | string | undefined;
  /** Values for the filters that the feed declares. */
  filters?: Filters | undefined;
}

export interface FeedHistoryOptions<T = unknown> extends Omit<ReadOptions<T>, "onGap"> {
  before?: string | undefined;
  limit?: number | undefined;
  filters?: Filters | undefined;
}

export interface CloseOptions extends RequestOptions {
  /** Subscribers get it with the end. */
  note?: string | undefined;
}

export interface ListOptions extends RequestOptions {
  prefix?: string | undefined;
  after?: string | undefined;
  limit?: number | undefined;
}

export interface TokenOptions extends RequestOptions {
  /** Default `["read"]`. */
  actions?: ("read" | "publish" | "close" | "manage")[] | undefined;
  /** Default 3600. */
  ttlSeconds?: number | undefined;
}
