"""Tests that need no WebAssembly. Run them with `python3 -m unittest`, or pytest."""

import unittest

from policy import RefundCap
from witgate_guest import Call


class Refunds(unittest.TestCase):
    def test_a_large_refund_is_held_and_still_counts(self):
        decision = RefundCap().on_call(Call("refund", {"amount": 250}))
        self.assertEqual(decision.verdict, "hold")
        self.assertEqual([limit.add for limit in decision.limits], [250])
