import { isPassing } from "./errors.js";
import type { RequestOptions } from "./options.js";
import { wait } from "./wait.js";

const MAX_GROWTH = 40;
const MAX_REQUESTED_DELAY = 3_600_000;

/** The pauses between the attempts of one call or subscription. */
export class Backoff {
  #failures = 0;
  readonly #firstDelay: number;
  readonly #deadline: number;
  readonly #options: RequestOptions;

  constructor(firstDelay: number, retryFor: number, options: RequestOptions) {
    this.#firstDelay = firstDelay;
    this.#deadline = performance.now() + retryFor;
    this.#options = options;
  }

  reset(): void {
    this.#failures = 0;
  }

  /** Waits for the next attempt, or throws `error` if there should be none. */
  async after(error: unknown): Promise<void> {
    const { signal, onRetry } = this.#options;
    signal?.throwIfAborted();
    if (!isPassing(error)) throw error;
    const growth = Math.min(2 ** this.#failures++, MAX_GROWTH);
    const delay = Math.max(
      this.#firstDelay * growth * (1 + Math.random()),
      Math.min(error.retryAfter ?? 0, MAX_REQUESTED_DELAY),
    );
    if (performance.now() + delay > this.#deadline) throw error;
    onRetry?.(error, delay);
    await wait(delay, signal);
  }
}
