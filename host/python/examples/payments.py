"""Guards a function with a spending limit."""

from pathlib import Path

import witgate

policy = Path(__file__).with_name("payments.yaml")
with witgate.Gate(policy, name="billing", state="memory", audit="off") as gate:
    for amount in (60, 60, 40):
        decision = gate.judge("pay", {"amount": amount}, grant="agent-7")
        if decision.allowed:
            print("paying", decision.arguments)
        else:
            print("refused:", decision.message)
