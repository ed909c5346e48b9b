// Shows an event from its text. Parsing it would round big numbers and reorder members.

import { element } from "./dom.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?:?|\{\}|\[\]|[{}[\],]|[^"{}[\],]+/g;
const PREVIEW_LENGTH = 400;

/**
 * One line that opens into the whole event, indented.
 * @param {string} json As the server gives it, with no white space outside strings.
 */
export function payload(json) {
  const preview = json.length > PREVIEW_LENGTH ? `${json.slice(0, PREVIEW_LENGTH)}…` : json;
  const details = element("details", {}, [element("summary", {}, tokens(preview).map(colour))]);
  const open = () => details.append(element("pre", {}, indent(tokens(json))));
  details.addEventListener("toggle", open, { once: true });
  return details;
}

/** @param {string} json */
const tokens = (json) => json.match(TOKEN) ?? [];

/** @param {string} token */
function colour(token) {
  if (/^[{}[\],]/.test(token)) return token;
  const className = token.endsWith('":') ? "name" : token.startsWith('"') ? "string" : "literal";
  return element("span", { className }, [token]);
}

/** @param {string[]} tokens */
function indent(tokens) {
  let depth = 0;
  const newline = () => `\n${"  ".repeat(depth)}`;
  return tokens.map((token) => {
    if (token === "}" || token === "]") {
      depth--;
      return newline() + token;
    }
    if (token === "{" || token === "[") depth++;
    else if (token !== ",") return token.endsWith('":') ? spaced(token) : colour(token);
    return token + newline();
  });
}

/** @param {string} name */
const spaced = (name) => element("span", {}, [colour(name), " "]);
