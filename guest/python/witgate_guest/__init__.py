"""Write a witgate policy in Python: subclass `Policy` in `policy.py`, and run `witgate build`."""

from ._amount import Amount
from ._call import Call, Caller
from ._decision import Decision, Limit, Reason, Scope, Window
from ._error import PolicyError
from ._json import Object
from ._log import log
from ._policy import Description, Policy
from ._reply import Reply, Review

__all__ = [
    "Amount",
    "Call",
    "Caller",
    "Decision",
    "Description",
    "Limit",
    "Object",
    "Policy",
    "PolicyError",
    "Reason",
    "Reply",
    "Review",
    "Scope",
    "Window",
    "log",
]
