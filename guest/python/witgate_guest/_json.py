"""JSON whose numbers keep their digits, and whose keys cannot be mistaken for one another."""

import json
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, Self

from ._error import PolicyError


def fold(key: str) -> str:
    """`key` without case. It joins what the host's `witgate_json::fold` joins."""
    return key.replace("\u0130", "i").lower().upper().lower().replace("\u03c2", "\u03c3")


class Object(dict[str, Any]):
    """A JSON object. `[]`, `get` and `in` raise if another key differs only in case.

    Many servers ignore the case of keys, so to them `Force` is `force`.
    """

    def _check(self, key: object) -> None:
        if isinstance(key, str):
            folded = fold(key)
            if any(other != key and fold(other) == folded for other in self):
                raise PolicyError(f"a key differs from `{key}` only in case")

    def __getitem__(self, key: str) -> Any:
        self._check(key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self._check(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._check(key)
        return super().get(key, default)

    def copy(self) -> "Object":
        return Object(self.items())


class _Written(Decimal):
    """A fraction that remembers its spelling, so that a rewrite forwards it to the byte."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def loads(text: str, *, strict_keys: bool = True) -> Any:
    """Reads JSON with `int` and `Decimal` numbers and, if `strict_keys`, `Object` objects."""
    return json.loads(text, parse_float=_Written, object_pairs_hook=Object if strict_keys else None)


def dumps(value: object) -> str:
    """Writes JSON, with every digit of a `Decimal`."""
    if isinstance(value, _Written):
        return value.text
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(_members(value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(dumps, value)) + "]"
    if value is None or isinstance(value, str | int):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and math.isfinite(value):
        return repr(value)
    raise TypeError(f"this {type(value).__name__} cannot be written as JSON")


def _members(members: Iterable[tuple[object, object]]) -> Iterable[str]:
    for key, value in members:
        if not isinstance(key, str):
            raise TypeError(f"a JSON key is a str, not {type(key).__name__}")
        yield f"{dumps(key)}:{dumps(value)}"


def text_of(value: Mapping[str, Any] | str | None) -> str:
    """JSON text as it is, and a mapping as JSON text."""
    return value if isinstance(value, str) else dumps(value or {})
