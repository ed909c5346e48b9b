import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** The console's copy of the client. It is committed, so that building the server needs no Node. */
export const CONSOLE_COPY = new URL("../../runnev-cli/src/console/runnev.min.js", import.meta.url);

/** The whole client and its parser, as one minified module. */
export async function minify(): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL("../src/index.ts", import.meta.url))],
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    write: false,
  });
  return outputFiles.map(({ text }) => text).join("");
}

/** What must stand at the top of a copy. */
export async function notice(): Promise<string> {
  const licence = new URL("../node_modules/eventsource-parser/LICENSE", import.meta.url);
  const origin = "Written by `npm run bundle` in runnev-js. It includes eventsource-parser:";
  return `/*! ${origin}\n\n${await readFile(licence, "utf8")}*/\n`;
}
