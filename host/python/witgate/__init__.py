"""Judge MCP tool calls with witgate policies.

gate = witgate.Gate("policy.yaml")
decision = gate.judge("pay", {"amount": 5}, grant="agent-7")
if decision.allowed:
    pay(**decision.arguments)
"""

from ._decision import Decision
from ._gate import Gate
from ._native import Error
from ._options import Policy, Requirement

__all__ = ["Decision", "Error", "Gate", "Policy", "Requirement"]
