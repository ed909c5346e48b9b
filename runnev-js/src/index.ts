export { Runnev } from "./client.js";
export { GapError, RunnevError } from "./errors.js";
export type * from "./options.js";
export type * from "./wire.js";
