"""Checks JSON against Python types. Nothing is coerced, and no error quotes a value."""

import dataclasses
import functools
import typing
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union

from ._amount import Amount
from ._error import PolicyError
from ._json import Object

_SCALARS: dict[Any, str] = {str: "a string", bool: "true or false", int: "an integer"}


def read(value: Any, kind: Any, path: str, *, closed: bool = False) -> Any:
    """`value` as a `kind`. If `closed`, a key that a dataclass does not declare is an error."""
    origin, parameters = typing.get_origin(kind) or kind, typing.get_args(kind)
    if kind is Any or kind is object:
        return value
    if origin in (Union, UnionType):
        return _read_union(value, parameters, path, closed)
    if value is None:
        raise PolicyError(f"`{path}` is missing")
    if origin in _SCALARS:
        _expect(type(value) is origin, path, _SCALARS[origin])
        return value
    if origin in (Amount, Decimal, float):
        _expect(type(value) is int or isinstance(value, Decimal), path, "a number")
        try:
            return origin(value)
        except PolicyError as error:
            raise PolicyError(f"`{path}`: {error}") from None
    if origin is Literal:
        return _read_choice(value, [(choice, choice) for choice in parameters], path)
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _read_choice(value, [(member.value, member) for member in origin], path)
    if origin in (list, set, frozenset) or (origin is tuple and parameters[1:] in ((), (...,))):
        _expect(isinstance(value, list), path, "an array")
        each = parameters[0] if parameters else Any
        return origin(read(v, each, f"{path}[{i}]", closed=closed) for i, v in enumerate(value))
    if origin in (dict, Object):
        _expect(isinstance(value, dict), path, "an object")
        each = parameters[1] if parameters else Any
        return Object((k, read(v, each, f"{path}.*", closed=closed)) for k, v in value.items())
    if isinstance(origin, type) and dataclasses.is_dataclass(origin):
        return read_fields(value, origin, path, closed=closed)
    raise TypeError(f"JSON cannot be read as {kind!r}")


def read_fields(value: Any, kind: type, path: str, *, closed: bool) -> Any:
    """A dataclass, from an object. A field's default stands for a missing key and for null."""
    _expect(isinstance(value, Object), path, "an object")
    declared = fields_of(kind)
    if (
        closed
        and (unknown := next((key for key in value if key not in declared), None)) is not None
    ):
        known = ", ".join(declared) or "none"
        raise PolicyError(f"`{path}` has the unknown key `{unknown}`; the known keys are: {known}")
    given = {
        name: read(member, hint, f"{path}.{name}", closed=closed)
        for name, (hint, has_default) in declared.items()
        if (member := value.get(name)) is not None or not has_default
    }
    return kind(**given)


@functools.cache
def fields_of(kind: type) -> dict[str, tuple[Any, bool]]:
    """Each field's type, and whether it has a default."""
    if not dataclasses.is_dataclass(kind):
        return {}
    hints = typing.get_type_hints(kind)
    unset = dataclasses.MISSING
    return {
        field.name: (hints[field.name], (field.default, field.default_factory) != (unset, unset))
        for field in dataclasses.fields(kind)
        if field.init
    }


def _expect(holds: bool, path: str, what: str) -> None:
    if not holds:
        raise PolicyError(f"`{path}` must be {what}")


def _read_choice(value: Any, choices: list[tuple[Any, Any]], path: str) -> Any:
    for written, meant in choices:
        if type(value) is type(written) and value == written:
            return meant
    raise PolicyError(f"`{path}` must be one of {', '.join(repr(c) for c, _ in choices)}")


def _read_union(value: Any, kinds: tuple[Any, ...], path: str, closed: bool) -> Any:
    if value is None and NoneType in kinds:
        return None
    failures = []
    for kind in kinds:
        if kind is not NoneType:
            try:
                return read(value, kind, path, closed=closed)
            except PolicyError as error:
                failures.append(str(error))
    raise PolicyError(", or ".join(dict.fromkeys(failures)))
