/** Waits `ms` at most: an abort ends it, and so does `work`. Says whether it was `work`. */
export function wait(ms: number, signal?: AbortSignal, work?: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const end = (settled: boolean) => () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", giveUp);
      resolve(settled);
    };
    const giveUp = end(false);
    const timer = setTimeout(giveUp, ms);
    signal?.addEventListener("abort", giveUp);
    work?.then(end(true), end(true));
    if (signal?.aborted) giveUp();
  });
}
