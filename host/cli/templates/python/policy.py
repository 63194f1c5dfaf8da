"""Caps refunds: a budget for each day, and a person's approval for large ones."""

from dataclasses import dataclass

from witgate_guest import Amount, Call, Decision, Description, Limit, Policy


@dataclass
class RefundCap(Policy):
    """The fields are the settings, which an operator gives with `--settings NAME=FILE`."""

    daily: Amount = Amount(500)
    ask_above: Amount = Amount(100)

    def describe(self) -> Description:
        return Description(name="{{name}}", holds=True, rules=["large-refund", "limits/refunds"])

    def on_call(self, call: Call) -> Decision:
        if call.tool != "refund":
            return Decision.allow()
        # An amount that is missing, negative or not a number raises, which denies the call.
        amount = call.arg("amount", Amount)
        budget = Limit("refunds", add=amount, at_most=self.daily, window="day")
        if amount > self.ask_above:
            message = f"A refund above {self.ask_above} needs approval."
            return Decision.hold("large-refund", message).limit(budget)
        return Decision.allow().limit(budget)
