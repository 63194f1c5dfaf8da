// Tests that need no WebAssembly. Run them with `node --test`.

import assert from "node:assert/strict";
import test from "node:test";

import { Call } from "witgate-guest";

import policy from "./policy.js";

test("a large refund is held and still counts", () => {
  const decision = policy.configure().onCall(new Call("refund", { amount: 250 }));
  assert.equal(decision.verdict, "hold");
  assert.deepEqual(decision.limits.map((limit) => `${limit.add}`), ["250"]);
});
