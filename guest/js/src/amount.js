import { PolicyError } from "./error.js";
import { decompose } from "./number.js";

/** @typedef {Amount | bigint | number | string} AmountLike */

const MILLION = 1_000_000n;
const OUT_OF_RANGE = "an amount must be between 0 and 9223372036854.775807";

/**
 * An exact quantity that the ledger can count: zero or more, and below 2^63 millionths.
 * Anything finer than a millionth rounds up.
 */
export class Amount {
  /** @param {bigint} micros */
  constructor(micros) {
    if (typeof micros !== "bigint") throw new TypeError("make an amount with Amount.of(...)");
    if (micros < 0n || micros >= 1n << 63n) throw new PolicyError(OUT_OF_RANGE);
    /** The amount in millionths. @readonly */
    this.micros = micros;
    Object.freeze(this);
  }

  /**
   * A number counts as the digits that it prints as, so `0.1` is exactly a tenth.
   * @param {AmountLike} value
   * @returns {Amount}
   */
  static of(value) {
    if (value instanceof Amount) return value;
    const parts = typeof value === "object" ? undefined : decompose(String(value));
    if (!parts) throw new TypeError("an amount must be a finite number, a bigint or decimal text");
    const places = Math.max(parts.point + 6, 0);
    if (parts.negative || places > 19) throw new PolicyError(OUT_OF_RANGE);
    const whole = BigInt(parts.digits.slice(0, places).padEnd(places, "0"));
    return new Amount(parts.digits.length > places ? whole + 1n : whole);
  }

  /** @param {AmountLike} other */
  plus(other) {
    return new Amount(this.micros + Amount.of(other).micros);
  }

  /** @param {AmountLike} other */
  eq(other) {
    return this.micros === Amount.of(other).micros;
  }

  /** @param {AmountLike} other */
  gt(other) {
    return this.micros > Amount.of(other).micros;
  }

  /** @param {AmountLike} other */
  gte(other) {
    return this.micros >= Amount.of(other).micros;
  }

  /** @param {AmountLike} other */
  lt(other) {
    return !this.gte(other);
  }

  /** @param {AmountLike} other */
  lte(other) {
    return !this.gt(other);
  }

  toString() {
    const fraction = String(this.micros % MILLION).padStart(6, "0").replace(/0+$/, "");
    return `${this.micros / MILLION}${fraction && "."}${fraction}`;
  }

  /**
   * `>` would otherwise compare two amounts as text, and find 9 more than 100.
   * @returns {never}
   */
  valueOf() {
    throw new TypeError("compare amounts with gt, gte, lt, lte or eq, and add them with plus");
  }
}
