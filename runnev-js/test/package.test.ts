import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { minify } from "../scripts/minify.js";

test("the client and its parser are under 6 kB, minified and gzipped", async () => {
  const { length } = gzipSync(await minify());
  assert.ok(length < 6000, `${length} bytes`);
});
