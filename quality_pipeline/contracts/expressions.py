"""The SQL that users write, in DuckDB's dialect unless they say otherwise: parsed once, written for any engine.

Importing sqlglot is a third of a small check's run time, so this module is imported only by what has SQL to read.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError

from quality_pipeline.contracts.determinism import volatile_reason
from quality_pipeline.errors import QueryError

# sqlglot logs a warning for statements that it passes through as commands; those are refused here anyway.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


def parse_statements(text: str, dialect: str = "duckdb") -> list[exp.Expr]:
    """Raises ValueError that says where the SQL is wrong."""
    try:
        statements = sqlglot.parse(text, read=dialect)
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        place = f" at line {first['line']}, near `{first['highlight']}`" if first.get("line") else ""
        raise ValueError(f"the SQL is not valid{place}.") from None
    except (SqlglotError, RecursionError):
        raise ValueError("the SQL is not valid. Look for an unclosed quote, comment or bracket.") from None
    return [statement for statement in statements if statement and not isinstance(statement, exp.Semicolon)]


def write(tree: exp.Expr, dialect: str) -> str:
    """The tree in an engine's dialect. Raises QueryError rather than change its meaning."""
    try:
        return tree.sql(dialect, unsupported_level=ErrorLevel.RAISE, comments=False)
    except SqlglotError as error:
        raise QueryError(f"The SQL cannot be translated for {dialect}: {error}") from None


@dataclass(frozen=True)
class Expression:
    """A contract's `where`, `expect` or `metric`, over the columns of its own table."""

    text: str
    tree: exp.Expr = field(compare=False, repr=False)

    @classmethod
    def parse(cls, text: str, *, aggregate: bool = False) -> Expression:
        """Raises ValueError with the fix."""
        trees = parse_statements(text)
        if len(trees) != 1 or not isinstance(trees[0], exp.Condition | exp.Filter | exp.WithinGroup | exp.Paren):
            raise ValueError("expected one SQL expression, such as `amount >= 0`.")
        if trees[0].find(exp.Query, exp.Window):
            raise ValueError("a subquery or window does not fit here. Put it in a SQL check, under checks/.")
        if not aggregate and trees[0].find(exp.AggFunc):
            raise ValueError("this is judged row by row, so it takes no aggregate. Use `metric` for that.")
        if aggregate and not trees[0].find(exp.AggFunc, exp.Anonymous):
            raise ValueError("expected an aggregate, such as `avg(amount)`. Use `expect` to judge each row.")
        return cls(text, trees[0])

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column.parts[0].name for column in self.tree.find_all(exp.Column)))

    @property
    def is_volatile(self) -> bool:
        """Whether it may give another value for the same row: it calls what is not known to be deterministic."""
        return bool(volatile_reason(self.tree))

    def sql(self, resolve: Callable[[str], tuple[str, str]]) -> str:
        """Written for DuckDB. `resolve` gives a column's SQL there, and the name of its type."""

        def replace(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Column):
                return node
            column = exp.Paren(this=exp.Var(this=resolve(node.parts[0].name)[0]))
            return exp.Dot.build([column, *node.parts[1:]]) if len(node.parts) > 1 else column

        return f"({write(self.tree.transform(replace), 'duckdb')})"
