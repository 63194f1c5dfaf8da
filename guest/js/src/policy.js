import { Decision } from "./decision.js";
import { PolicyError, refuseUnknownKeys } from "./error.js";
import { parse, textOf } from "./json.js";
import { object } from "./kind.js";
import { Review } from "./reply.js";

/** @typedef {import("./call.js").Call} Call */
/** @typedef {import("./call.js").Caller} Caller */
/** @typedef {import("./reply.js").Reply} Reply */

/**
 * @template {Record<string, import("./kind.js").Kind<unknown>>} S
 * @typedef {object} Definition
 * @property {string} [name] Counters are kept under this name, so changing it starts them again.
 * @property {string} [version]
 * @property {string} [description]
 * @property {string[]} [rules] `witgate test` lists those that no case reached.
 * @property {boolean} [holds] Whether it holds calls.
 * @property {boolean} [rewrites] Whether it rewrites arguments.
 * @property {boolean} [definitions] Whether it reads `call.definition`.
 * @property {boolean} [reusable] Lets one instance judge many calls, if no hook changes any state.
 * @property {S} [settings] The kind of each setting.
 * @property {(settings: import("./kind.js").Fields<S>) => void} [validate] Throws to reject them.
 * @property {(caller: Caller, tool: string, definition: Record<string, any>,
 *   settings: import("./kind.js").Fields<S>) => boolean} [shows] Whether `tools/list` shows a tool.
 * @property {(call: Call, settings: import("./kind.js").Fields<S>) => Decision} [onCall]
 * @property {(call: Call, reply: Reply, settings: import("./kind.js").Fields<S>) => Review} [onReply]
 */

/**
 * @typedef {object} Configured A policy that has its settings.
 * @property {(caller: Caller, tool: string, definition: Record<string, any>) => boolean} shows
 * @property {(call: Call) => Decision} onCall
 * @property {(call: Call, reply: Reply) => Review} onReply
 */

/**
 * @typedef {object} Policy
 * @property {Record<string, unknown>} description What the contract's `describe` answers.
 * @property {(settings?: object | string) => Configured} configure Checks and applies settings.
 */

const FEATURES = /** @type {const} */ (["holds", "rewrites", "definitions"]);
const HOOKS = /** @type {const} */ (["validate", "shows", "onCall", "onReply"]);
const KEYS = ["name", "version", "description", "rules", "reusable", "settings", ...FEATURES, ...HOOKS];

/**
 * Makes a policy. Every hook has a default, and an exception in one refuses the call or the reply.
 * @template {Record<string, import("./kind.js").Kind<unknown>>} S
 * @param {Definition<S>} definition
 * @returns {Policy}
 */
export function definePolicy(definition) {
  refuseUnknownKeys(definition, KEYS, "definePolicy");
  for (const hook of HOOKS) {
    if (hook in definition && typeof definition[hook] !== "function") {
      throw new TypeError(`\`${hook}\` must be a function`);
    }
  }
  const { name, version, description, rules, reusable } = definition;
  const requires = [...FEATURES.filter((key) => definition[key]), ...(definition.onReply ? ["replies"] : [])];
  const readSettings = object(definition.settings ?? /** @type {S} */ ({}));
  return {
    description: { name, version, description, rules, reusable, requires },
    configure(given = {}) {
      const settings = readSettings(parse(textOf(given), true), "settings", true);
      const outcome = definition.validate?.(settings);
      // `false`, a message or a promise would each be taken for consent.
      returned(outcome, outcome === undefined, "validate", "nothing; throw to reject the settings");
      return {
        shows(caller, tool, about) {
          const shown = definition.shows ? definition.shows(caller, tool, about, settings) : true;
          return returned(shown, typeof shown === "boolean", "shows", "true or false");
        },
        onCall(call) {
          const decision = definition.onCall ? definition.onCall(call, settings) : Decision.allow();
          return returned(decision, decision instanceof Decision, "onCall", "a Decision");
        },
        onReply(call, reply) {
          const review = definition.onReply ? definition.onReply(call, reply, settings) : Review.unchanged();
          return returned(review, review instanceof Review, "onReply", "a Review");
        },
      };
    },
  };
}

/**
 * @template T
 * @param {T} value
 * @param {boolean} fits
 * @param {string} hook
 * @param {string} wanted
 * @returns {T}
 */
function returned(value, fits, hook, wanted) {
  if (fits) return value;
  const found = value instanceof Promise ? "a promise (hooks cannot be async)" : typeof value;
  throw new PolicyError(`\`${hook}\` returned ${found}, and must return ${wanted}`);
}
