// Bounds how much an agent reads: long replies are cut, and each grant has a budget for the hour.

import { Amount, Decision, Limit, PolicyError, Review, definePolicy, kind } from "witgate-guest";

/** @param {Amount | number} add */
const read = (add) => /** @type {const} */ ({ add, window: "hour", sliding: true });

export default definePolicy({
  name: "reply-budget",
  reusable: true,
  rules: ["limits/characters", "too-long"],
  settings: {
    per_reply: kind.optional(kind.number, 50_000),
    per_hour: kind.optional(kind.amount, Amount.of(2_000_000)),
  },

  validate({ per_reply }) {
    if (!Number.isInteger(per_reply) || per_reply < 1) {
      throw new PolicyError("`per_reply` must be a whole number above zero");
    }
  },

  // A reply's size is not known yet, so a call adds nothing and only has to find the budget unspent.
  onCall(_, { per_hour }) {
    const message = "You have read too much in the last hour.";
    return Decision.allow().limit(new Limit("characters", { ...read(0), atMost: per_hour, message }));
  },

  onReply(_, reply, { per_reply }) {
    const counted = (/** @type {number} */ size) => new Limit("characters", read(size));
    const whole = sizeOf(reply.json);
    if (whole <= per_reply) return Review.unchanged().charge(counted(whole));

    // Only text can be cut. Half of a structured result would break its schema.
    /** @type {any[]} */
    const content = Array.isArray(reply.result?.content) ? reply.result.content : [];
    const texts = content.filter((block) => block?.type === "text" && typeof block.text === "string");
    let room = per_reply - (whole - sizeOf(texts.map((block) => block.text)));
    if (room <= 0) {
      return Review.withhold("too-long", `The reply is over ${per_reply} characters. Ask for less.`);
    }
    for (const block of texts) {
      const kept = block.text.slice(0, room);
      room -= kept.length;
      // Not the first half of an emoji.
      block.text = kept.replace(/[\ud800-\udbff]$/, "");
    }
    content.push({ type: "text", text: `[Cut to ${per_reply} of ${whole} characters. Ask for less.]` });
    return Review.replace(reply.json).charge(counted(per_reply));
  },
});

/**
 * The characters in every key and value.
 * @param {unknown} value
 * @returns {number}
 */
function sizeOf(value) {
  if (Array.isArray(value)) return value.reduce((sum, element) => sum + sizeOf(element), 0);
  return typeof value === "object" && value !== null ? sizeOf(Object.entries(value)) : String(value).length;
}
