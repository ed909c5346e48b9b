import { RunnevError } from "./errors.js";
import { feedHistory, followFeed } from "./feeds.js";
import type {
  ClientOptions,
  CloseOptions,
  FeedHistoryOptions,
  FeedOptions,
  HistoryOptions,
  ListOptions,
  PublishOptions,
  RequestOptions,
  SubscribeOptions,
  TokenOptions,
} from "./options.js";
import { follow, history, poll } from "./streams.js";
import { Transport } from "./transport.js";
import type {
  Batch,
  FeedPage,
  Metadata,
  Page,
  Receipt,
  Row,
  Settings,
  StreamList,
  Token,
} from "./wire.js";

/** A client for one Runnev mount point. It holds no connection until it is used. */
export class Runnev {
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
  }

  /**
   * Yields each batch after `cursor` once and in order, reconnecting as needed, until the stream
   * ends. Leaving the loop closes the connection.
   */
  subscribe<T = unknown>(
    stream: string,
    options: SubscribeOptions<T> = {},
  ): AsyncGenerator<Batch<T>, void> {
    return (options.longPoll ? poll : follow)(this.#transport, stream, options);
  }

  /** Stores `events` as one batch. Retries store nothing twice while its batch is kept. */
  async publish<T>(
    stream: string,
    events: readonly T[],
    options: PublishOptions<T> = {},
  ): Promise<Receipt> {
    const { expectedCursor, close = false, stringify, idempotencyKey = randomKey() } = options;
    const array = stringify ? `[${events.map((e) => stringify(e))}]` : JSON.stringify(events);
    const rest = JSON.stringify({ close, expected_cursor: expectedCursor }).slice(1);
    const call = {
      method: "POST",
      path: ["streams", stream, "batches"],
      headers: { "idempotency-key": idempotencyKey },
      body: `{"events":${array},${rest}`,
    };
    const receipt = await this.#transport.json(call, options);
    if (typeof receipt?.seq === "number") return receipt;
    throw new RunnevError(
      "unexpected_response",
      "the answer is no receipt; is url the mount point?",
    );
  }

  /** Reads one page of stored batches. */
  history<T = unknown>(stream: string, options: HistoryOptions<T> = {}): Promise<Page<T>> {
    return history(this.#transport, stream, options);
  }

  /** Ends a stream. It stays readable, and closing again is harmless. */
  close(stream: string, options: CloseOptions = {}): Promise<Metadata> {
    const path = ["streams", stream, "close"];
    const body = JSON.stringify({ note: options.note });
    return this.#transport.json({ method: "POST", path, body }, options);
  }

  /** Reads a stream's cursor, state and settings. */
  metadata(stream: string, options: RequestOptions = {}): Promise<Metadata> {
    return this.#transport.json({ path: ["streams", stream] }, options);
  }

  /** Creates a stream, or replaces its settings. */
  configure(stream: string, settings: Settings, options: RequestOptions = {}): Promise<Metadata> {
    const body = JSON.stringify(settings);
    return this.#transport.json({ method: "PUT", path: ["streams", stream], body }, options);
  }

  /** Deletes a stream with all its batches. */
  async delete(stream: string, options: RequestOptions = {}): Promise<void> {
    await this.#transport.json({ method: "DELETE", path: ["streams", stream] }, options);
  }

  /** Lists one page of the streams that the credential may read, by name. */
  streams(options: ListOptions = {}): Promise<StreamList> {
    const { prefix, after, limit } = options;
    return this.#transport.json({ path: ["streams"], query: { prefix, after, limit } }, options);
  }

  /** Yields each new row of a feed once and in order, reconnecting as needed. */
  feed<T = unknown>(name: string, options: FeedOptions<T> = {}): AsyncGenerator<Row<T>, void> {
    return followFeed(this.#transport, name, options);
  }

  /** Reads one page of a feed's past, newest first. */
  feedHistory<T = unknown>(
    name: string,
    options: FeedHistoryOptions<T> = {},
  ): Promise<FeedPage<T>> {
    return feedHistory(this.#transport, name, options);
  }

  /** Makes a token for `streams`: names, or prefixes that end in `*`. It takes an API key. */
  token(streams: readonly string[], options: TokenOptions = {}): Promise<Token> {
    const { actions, ttlSeconds } = options;
    const body = JSON.stringify({ streams, actions, ttl_seconds: ttlSeconds });
    return this.#transport.json({ method: "POST", path: ["tokens"], body }, options);
  }
}

/** 128 random bits. `crypto.randomUUID` is missing from pages served over plain HTTP. */
function randomKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
