/**
 * A decimal's value, as `0.digits × 10^point`, with no zeros at either end of `digits`.
 * @param {string} text
 * @returns {{ negative: boolean, digits: string, point: number } | undefined}
 */
export function decompose(text) {
  const match = /^(-?)(\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/.exec(text);
  if (!match) return undefined;
  const [, sign, whole, fraction = "", exponent = "0"] = match;
  const all = whole + fraction;
  const first = all.search(/[1-9]/);
  if (first < 0) return { negative: false, digits: "", point: 0 };
  let end = all.length;
  while (all[end - 1] === "0") end -= 1;
  const point = whole.length - first + Number(exponent);
  return { negative: sign === "-", digits: all.slice(first, end), point };
}

/**
 * Whether two decimals differ only in spelling.
 * @param {string} a
 * @param {string} b
 */
export function sameNumber(a, b) {
  const [x, y] = [decompose(a), decompose(b)];
  return !!x && !!y && x.negative === y.negative && x.digits === y.digits && x.point === y.point;
}
