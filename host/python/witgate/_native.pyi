"""With `here`, a method may block. Either way it gives a `Pending` for what it has to wait for."""

from collections.abc import Mapping, Sequence
from typing import Any, final

__all__ = ["Allowed", "Error", "Gate", "Pending", "take_log"]

class Error(Exception): ...

@final
class Pending:
    def fileno(self) -> int:
        """Becomes readable once there is an answer."""
    def take(self) -> Any:
        """The answer. Taking it early cancels the work."""
    def cancel(self) -> None: ...

@final
class Allowed:
    @property
    def arguments(self) -> str: ...
    @property
    def rewritten(self) -> bool: ...
    @property
    def reviews(self) -> bool: ...
    def review(self, reply: object, here: bool) -> str | Pending | None: ...
    def refund(self) -> Pending | None: ...

@final
class Gate:
    def __new__(cls, name: str, options: Mapping[str, object], gives: Sequence[str]) -> Gate: ...
    def judge(
        self,
        tool: str,
        arguments: object,
        caller: tuple[str, str | None, object],
        meta: object,
        definition: object,
        here: bool,
    ) -> Allowed | str | Pending:
        """A refusal is the text of its reply."""
    def shows(
        self, tools: Sequence[object], caller: tuple[str, str | None, object], here: bool
    ) -> list[bool] | Pending: ...
    def vet(self, message: bytes, grant: str) -> str | None: ...
    def wants_definitions(self) -> bool: ...
    def close(self) -> None: ...

def take_log(wait: bool) -> list[tuple[int, str]]: ...
