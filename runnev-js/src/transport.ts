import { Backoff } from "./backoff.js";
import { RunnevError } from "./errors.js";
import { parseWhole } from "./json.js";
import type { ClientOptions, Filters, RequestOptions, Scalar } from "./options.js";
import { refusal } from "./refusal.js";
import { wait } from "./wait.js";

export const EVENT_STREAM = "text/event-stream";
const JSON_TYPE = "application/json";

/** One request, which may be sent many times. */
export interface Call {
  /** The segments under the mount point, not yet encoded. */
  path: string[];
  method?: string;
  query?: Record<string, Scalar | Scalar[] | undefined>;
  headers?: Record<string, string>;
  body?: string;
  /** Leaves the items of the answer's arrays at this depth as text. */
  textAtDepth?: number | undefined;
}

/** The query parameters for filters. The server would take an empty one for no filter at all. */
export function filterQuery(filters: Filters = {}, prefix = ""): Filters {
  const entries = Object.entries(filters).map(([name, is]) => {
    const values = [is].flat();
    if (!values.length || values.some((value) => value === "" || value === undefined)) {
      throw new RunnevError("invalid_request", `the filter \`${name}\` needs a value`);
    }
    return [prefix + name, values];
  });
  return Object.fromEntries(entries);
}

/** Sends requests with the credential, and gives up on a silent connection. */
export class Transport {
  readonly idleTimeout: number;
  readonly #options: ClientOptions;
  readonly #base: string;
  #credential: Promise<string> | undefined;

  constructor(options: ClientOptions) {
    // Outside a page a relative URL means nothing, and this base has it refused by name.
    const url = new URL(options.url, globalThis.location?.href ?? "file:///");
    if (!/^https?:$/.test(url.protocol)) throw new TypeError("url must start with http(s)://");
    this.#base = url.origin + url.pathname.replace(/\/*$/, "/");
    this.#options = options;
    this.idleTimeout = options.idleTimeout ?? 30_000;
  }

  backoff(options: RequestOptions, retryFor = this.#options.retryFor ?? 60_000): Backoff {
    return new Backoff(this.#options.retryDelay ?? 250, retryFor, options);
  }

  /** The answer's JSON, or undefined for a 204, retrying what may pass. */
  async json(call: Call, options: RequestOptions, retryFor?: number) {
    const backoff = this.backoff(options, retryFor);
    for (;;) {
      try {
        const chunks = [];
        for await (const chunk of this.chunks(call, JSON_TYPE, options.signal)) chunks.push(chunk);
        return chunks.length ? parseWhole(chunks.join(""), call.textAtDepth) : undefined;
      } catch (error) {
        await backoff.after(error);
      }
    }
  }

  /** One attempt: the body as it arrives. A 204 yields nothing, any other success at least "". */
  async *chunks(call: Call, accept: string, signal?: AbortSignal): AsyncGenerator<string> {
    const { credential } = this.#options;
    if (typeof credential !== "function")
      return yield* this.#send(call, accept, credential, signal);
    for (let renewed = false; ; renewed = true) {
      signal?.throwIfAborted();
      // Calls share one promise, so that a hundred subscriptions renew a token once.
      this.#credential ??= (async () => credential())();
      const used = this.#credential;
      let bearer: string | undefined;
      try {
        if (!(await wait(this.idleTimeout, signal, used))) {
          throw new RunnevError("network", "the credential function did not answer");
        }
        bearer = await used;
        return yield* this.#send(call, accept, bearer, signal);
      } catch (error) {
        const expired = error instanceof RunnevError && error.status === 401;
        if ((expired || !bearer) && this.#credential === used) this.#credential = undefined;
        if (!expired || renewed) throw error;
      }
    }
  }

  async *#send(call: Call, accept: string, bearer: string | undefined, signal?: AbortSignal) {
    const { project, fetch: send = fetch } = this.#options;
    const url = this.#url(call);
    const headers = new Headers({ accept, ...call.headers });
    if (bearer) headers.set("authorization", `Bearer ${bearer}`);
    if (project) headers.set("x-project-id", encodeURIComponent(project));
    if (call.body) headers.set("content-type", JSON_TYPE);

    const connection = new AbortController();
    const hangUp = () => connection.abort();
    // The timer runs only while the network is awaited, never while the caller is busy.
    const watch = async <T>(step: Promise<T>) => {
      const timer = setTimeout(hangUp, this.idleTimeout);
      try {
        return await step;
      } catch (cause) {
        const what = connection.signal.aborted ? "went silent" : "failed";
        throw new RunnevError("network", `the connection to ${this.#base} ${what}`, { cause });
      } finally {
        clearTimeout(timer);
      }
    };

    signal?.throwIfAborted();
    signal?.addEventListener("abort", hangUp);
    try {
      const { method = "GET", body = null } = call;
      const response = await watch(send(url, { method, headers, body, signal: connection.signal }));
      if (response.status === 204) return;
      // A redirect turns a POST into a GET, whose success must not pass for a publish.
      const diverted = response.redirected && method !== "GET";
      const fits = response.headers.get("content-type")?.startsWith(accept);
      if (!response.ok || !response.body || !fits || diverted) {
        throw refusal(response, await watch(response.text()));
      }
      const reader = response.body.getReader();
      const decoder = new TextDecoder();
      for (let done = false; !done; ) {
        const read = await watch(reader.read());
        done = read.done;
        yield decoder.decode(read.value, { stream: !done });
      }
    } finally {
      signal?.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  #url({ path, query = {} }: Call): string {
    // A URL drops these segments, and the request would reach another stream.
    if (path.some((segment) => /^\.{0,2}$/.test(segment))) {
      throw new RunnevError("invalid_name", "a name cannot be empty, `.` or `..`");
    }
    const url = new URL(this.#base + path.map(encodeURIComponent).join("/"));
    for (const [name, values] of Object.entries(query)) {
      if (values === undefined) continue;
      for (const value of [values].flat()) url.searchParams.append(name, String(value));
    }
    return url.href;
  }
}
