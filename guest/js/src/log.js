import { Amount } from "./amount.js";
import { stringify } from "./json.js";

/** @type {(line: string) => void} */
let sink = (line) => Reflect.get(globalThis, "console")?.error(line);

/**
 * Writes a line to the operator's log, or to standard error in a native test.
 * @param {unknown[]} parts
 */
export function log(...parts) {
  sink(parts.map(shown).join(" "));
}

/** @param {(line: string) => void} write */
export function logTo(write) {
  sink = write;
}

/** @param {unknown} part */
function shown(part) {
  if (typeof part !== "object" || part instanceof Error || part instanceof Amount) {
    return String(part);
  }
  try {
    return stringify(part);
  } catch {
    return Object.prototype.toString.call(part);
  }
}
