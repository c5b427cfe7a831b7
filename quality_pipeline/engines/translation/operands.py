"""A function's argument in an engine's SQL, with the type that DuckDB gives it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp


class Untranslatable(Exception):
    """The engine has no known equal of this use."""


def name_of(call: exp.Expr) -> str:
    """sqlglot's name for a function, after the flags by which it tells siblings apart."""
    if isinstance(call, exp.Anonymous):
        return call.name.lower()
    side = str(call.args.get("position") or "").lower().replace("both", "") if isinstance(call, exp.Trim) else ""
    flags = "".join(word for flag, word in (("negate", "not"), ("is_left", "left")) if call.args.get(flag))
    return flags + side + call.key


@dataclass(frozen=True)
class Operand(ABC):
    """In a template, `{0}` is its SQL, and `{0:VARCHAR}` that SQL cast to a type that DuckDB calls so."""

    node: exp.Expr
    sql: str
    find_type: Callable[[exp.Expr], str]

    @property
    def type(self) -> str:
        return self.find_type(self.node)

    @property
    def whole(self) -> bool:
        return self.type.endswith(("INT", "INTEGER"))

    @property
    def floating(self) -> bool:
        return self.type in ("DOUBLE", "FLOAT")

    @property
    def constant(self) -> str:
        """The text of a literal or keyword."""
        if not (self.node.is_number or isinstance(self.node, exp.Literal | exp.Var)):
            raise Untranslatable
        return str(self.node.to_py()) if self.node.is_number else self.node.name

    def __format__(self, wanted: str) -> str:
        if not wanted:
            return self.sql
        target = self.spelling(wanted)
        return self.sql if self.type == wanted and not self.node.is_string else f"CAST({self._for(wanted)} AS {target})"

    @staticmethod
    @abstractmethod
    def spelling(native: str) -> str:
        """The engine's name for a type of DuckDB's. Raises Untranslatable if it has none."""

    @abstractmethod
    def _for(self, wanted: str) -> str:
        """What the engine casts to `wanted` with the result that DuckDB has for this operand."""


# A function's form: a template, templates by the number of operands, or a function of the operands.
Form = str | dict[int, str] | Callable[..., str]
