export { Runnev } from "./client.js";
export { GapError, RunnevError } from "./errors.js";
export type {
  ClientOptions,
  CloseOptions,
  Cursor,
  FeedHistoryOptions,
  FeedOptions,
  Filters,
  HistoryOptions,
  ListOptions,
  PublishOptions,
  RequestOptions,
  SubscribeOptions,
  TokenOptions,
} from "./options.js";
export type {
  Batch,
  End,
  FeedPage,
  Gap,
  Metadata,
  Page,
  Receipt,
  Row,
  Settings,
  StreamList,
  Token,
} from "./wire.js";
