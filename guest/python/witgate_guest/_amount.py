"""Exact quantities."""

from decimal import ROUND_CEILING, Context, Decimal
from typing import Self

from ._error import PolicyError

_MILLIONTH = Decimal("0.000001")
_LARGEST = Decimal("9223372036854.775807")
# Our own, so that a policy which changes the thread's precision cannot change an amount.
_EXACT = Context(prec=30, rounding=ROUND_CEILING)


class Amount(Decimal):
    """A `Decimal` that the ledger can count: zero or more, and below 2**63 millionths.

    Anything finer than a millionth rounds up. Arithmetic on amounts gives plain decimals.
    """

    def __new__(cls, value: Decimal | int | str = 0) -> Self:
        if isinstance(value, bool) or not isinstance(value, Decimal | int | str):
            found = type(value).__name__
            raise TypeError(f'an amount is a Decimal, an int or text such as "0.1", not a {found}')
        exact = Decimal(value)
        if not exact.is_finite() or not 0 <= exact <= _LARGEST:
            raise PolicyError(f"an amount must be between 0 and {_LARGEST}")
        rounded = exact.quantize(_MILLIONTH, context=_EXACT).normalize(_EXACT)
        return super().__new__(cls, format(rounded.copy_abs(), "f"))

    @property
    def micros(self) -> int:
        """The amount in millionths."""
        return int(self.scaleb(6, _EXACT))
