"""Operands, which are the translated arguments of a function, and forms, which make the engine's SQL from them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import TYPE_CHECKING, NamedTuple

from sqlglot import exp

if TYPE_CHECKING:
    from quality_pipeline.engines.translation.rewrite import Rewriter


class Untranslatable(Exception):
    """The engine has no known equal of this use."""


def name_of(call: exp.Expr) -> str:
    """The key of a function's form: sqlglot's name for it, after the flags by which sqlglot tells siblings apart."""
    if isinstance(call, exp.Anonymous):
        return call.name.lower()
    side = str(call.args.get("position") or "").lower().replace("both", "") if isinstance(call, exp.Trim) else ""
    flags = "".join(word for flag, word in (("negate", "not"), ("is_left", "left")) if call.args.get(flag))
    return flags + side + call.key


def is_integer(native: str) -> bool:
    return native.endswith(("INT", "INTEGER"))


def scale_of(native: str) -> int | None:
    """The decimals of a DECIMAL type, given DuckDB's name for it. None for any other type."""
    return int(native[:-1].partition(",")[2]) if native.startswith("DECIMAL(") and native.endswith(")") else None


@dataclass(frozen=True)
class Operand:
    """An argument of a function: its node in the user's query, and its SQL for the engine.

    In a template, `{0}` is that SQL, and `{0:VARCHAR}` that SQL cast to the type that DuckDB calls VARCHAR.
    """

    node: exp.Expr
    sql: str
    rewriter: Rewriter

    @property
    def type(self) -> str:
        """DuckDB's name for its type."""
        return self.rewriter.types.of(self.node)

    @property
    def whole(self) -> bool:
        return is_integer(self.type)

    @property
    def floating(self) -> bool:
        return self.type in ("DOUBLE", "FLOAT")

    @property
    def constant(self) -> str:
        """The text of a literal or keyword. Raises Untranslatable for anything else."""
        if not (self.node.is_number or isinstance(self.node, exp.Literal | exp.Var)):
            raise Untranslatable
        return str(self.node.to_py()) if self.node.is_number else self.node.name

    def quote(self, text: str) -> str:
        """Any text as a literal of this operand's engine."""
        return self.rewriter.dialect.text(text)

    def __format__(self, wanted: str) -> str:
        if not wanted or (self.type == wanted and not self.node.is_string):
            return self.sql
        return f"CAST({self.rewriter.before_cast(self, wanted)} AS {self.rewriter.type_name(wanted)})"


class Combination(NamedTuple):
    """An aggregate made of several others. Each of `calls` gets the user's FILTER and OVER, then fills `template`."""

    template: str
    calls: list[str]


# How an engine writes a function: a template, templates by the number of operands, or a function of the operands.
Form = str | dict[int, str] | Callable[..., str | Combination]


def filled(form: Form, operands: list[Operand]) -> str | Combination:
    """A form's SQL. Every operand must have a place in it, as one that is left out would change the meaning."""
    if callable(form):
        try:
            inspect.signature(form).bind(*operands)
        except TypeError:
            raise Untranslatable from None
        return form(*operands)
    template = form.get(len(operands)) if isinstance(form, dict) else form
    if not template or len({field for _, field, _, _ in Formatter().parse(template) if field}) != len(operands):
        raise Untranslatable
    return template.format(*operands)


def expand(definition: str, *operands: Operand) -> str:
    """The translation of an expression in DuckDB's SQL, whose columns `a`, `b` and `c` stand for the operands."""
    return operands[0].rewriter.expand(definition, dict(zip("abc", operands, strict=False)))


def as_is(function: str) -> Callable[..., str]:
    """The form of a function that takes any number of operands, unchanged."""
    return lambda *operands: f"{function}({', '.join(operand.sql for operand in operands)})"


def known(word: str, words: Mapping[str, str]) -> str:
    """What a table has for a word, such as a unit or a format directive. Raises Untranslatable if it lacks the word."""
    if word not in words:
        raise Untranslatable
    return words[word]
