// Writes the console's copy of the client. Run it after any change under src/.

import { writeFile } from "node:fs/promises";
import { gzipSync } from "node:zlib";
import { CONSOLE_COPY, minify, notice } from "./minify.js";

const code = await minify();
await writeFile(CONSOLE_COPY, (await notice()) + code);
console.log(`${gzipSync(code).length} bytes, minified and gzipped`);
