// Checks for arguments and settings. Nothing is coerced, and no error quotes a value.

import { Amount } from "./amount.js";
import { PolicyError, refuseUnknownKeys } from "./error.js";
import { Numeral, isObject } from "./json.js";

/**
 * Returns a JSON value as a `T`, or throws. `closed` makes unknown keys an error, as in settings.
 * (Were it a bare function type, TypeScript would infer a policy's settings too late for its hooks.)
 * @template T
 * @typedef {((value: unknown, path: string, closed?: boolean) => T) & { name: string }} Kind
 */

/**
 * @template {Record<string, Kind<unknown>>} S
 * @typedef {{ [K in keyof S]: ReturnType<S[K]> }} Fields
 */

/**
 * @param {unknown} value
 * @param {string} path
 * @param {string} wanted
 * @returns {never}
 */
function refuse(value, path, wanted) {
  const absent = value === undefined || value === null;
  throw new PolicyError(`\`${path}\` ${absent ? "is missing" : `must be ${wanted}`}`);
}

/**
 * A member, but never one of `Object.prototype`'s.
 * @param {Record<string, unknown>} holder
 * @param {string} key
 */
function own(holder, key) {
  return Object.hasOwn(holder, key) ? holder[key] : undefined;
}

/** Any value, as it is. @type {Kind<any>} */
export const any = (value) => value;

/** @type {Kind<string>} */
export const string = (value, path) => (typeof value === "string" ? value : refuse(value, path, "a string"));

/** @type {Kind<boolean>} */
export const boolean = (value, path) =>
  typeof value === "boolean" ? value : refuse(value, path, "true or false");

/** A number that a `number` holds without loss. @type {Kind<number>} */
export const number = (value, path) =>
  typeof value === "number" ? value : refuse(value, path, "a number of at most 15 digits");

/** An integer of any size. @type {Kind<bigint>} */
export const bigint = (value, path) =>
  typeof value === "bigint" || (typeof value === "number" && Number.isSafeInteger(value))
    ? BigInt(value)
    : refuse(value, path, "an integer");

/** @type {Kind<Amount>} */
export const amount = (value, path) => {
  if (typeof value !== "number" && typeof value !== "bigint" && !(value instanceof Numeral)) {
    refuse(value, path, "a number");
  }
  try {
    return Amount.of(String(value));
  } catch (error) {
    throw error instanceof PolicyError ? new PolicyError(`\`${path}\`: ${error.message}`) : error;
  }
};

/**
 * @template {readonly (string | number | boolean)[]} const T
 * @param {T} choices
 * @returns {Kind<T[number]>}
 */
export function oneOf(...choices) {
  const wanted = `one of ${choices.map((choice) => JSON.stringify(choice)).join(", ")}`;
  return (value, path) => choices.find((choice) => choice === value) ?? refuse(value, path, wanted);
}

/**
 * @template T
 * @param {Kind<T>} each
 * @returns {Kind<T[]>}
 */
export function array(each) {
  return (value, path, closed) =>
    Array.isArray(value)
      ? value.map((element, index) => each(element, `${path}[${index}]`, closed))
      : refuse(value, path, "an array");
}

/**
 * An object with any keys, as a `Map`. Two keys that differ only in case are an error.
 * @template T
 * @param {Kind<T>} each
 * @returns {Kind<Map<string, T>>}
 */
export function map(each) {
  return (value, path, closed) =>
    isObject(value)
      ? new Map(Object.keys(value).map((key) => [key, each(value[key], `${path}.*`, closed)]))
      : refuse(value, path, "an object");
}

/**
 * An object with these keys. In arguments, other keys are ignored.
 * @template {Record<string, Kind<unknown>>} S
 * @param {S} fields
 * @returns {Kind<Fields<S>>}
 */
export function object(fields) {
  return (value, path, closed) => {
    if (!isObject(value)) refuse(value, path, "an object");
    if (closed) refuseUnknownKeys(value, Object.keys(fields), path);
    const read = Object.entries(fields).map(([key, kind]) => [
      key,
      kind(own(value, key), `${path}.${key}`, closed),
    ]);
    return Object.fromEntries(read);
  };
}

/**
 * Lets a value be absent or null, and then gives `fallback`.
 * @type {{ <T>(kind: Kind<T>): Kind<T | undefined>, <T>(kind: Kind<T>, fallback: T): Kind<T> }}
 */
export const optional = (/** @type {Kind<any>} */ kind, /** @type {unknown} */ fallback = undefined) =>
  /** @type {Kind<any>} */ (value, path, closed) =>
    value === undefined || value === null ? fallback : kind(value, path, closed);
