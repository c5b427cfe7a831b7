"""A pipeline's SELECT: the tables that it reads, and whether they alone decide its result."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property

from sqlglot import Dialects, exp

from quality_pipeline.contracts.determinism import volatile_reason
from quality_pipeline.contracts.types import ColumnType, Value
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.select import Select, parse_select
from quality_pipeline.errors import ProjectError, QueryError, did_you_mean, suggestion
from quality_pipeline.names import NameMap, NameSet, same_name
from quality_pipeline.project.row_order import reads_order
from quality_pipeline.project.sql_file import SqlFile

_ALIASES = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql"}


@dataclass(frozen=True, eq=False)
class Query(Select):
    """The parsed SELECT of a `.sql` file. `volatile_reason` says why equal inputs may give another result."""

    file: SqlFile
    volatile_reason: str | None

    @classmethod
    def parse(cls, file: SqlFile) -> Query:
        dialect = dialect_of(file) or "duckdb"
        try:
            select = parse_select(file.text, dialect)
        except ValueError as error:
            raise ProjectError(f"{file.path}: {error}") from None
        tree = select.tree if dialect == "duckdb" else select.tree.transform(_as_placeholder, file.text)
        return cls(dialect, tree, select.inputs, file, volatile_reason(tree))

    @cached_property
    def digest(self) -> str:
        """The same for any comments and layout."""
        return f"{self.dialect}: {self.tree.sql(self.dialect, comments=False)}"

    @cached_property
    def reads_order(self) -> bool:
        """Whether the result may depend on the order of the inputs' rows."""
        return reads_order(self.tree)

    @cached_property
    def parameters(self) -> NameSet:
        """The names that it uses as `$name`."""
        return NameSet(node.name for node in self.tree.find_all(exp.Placeholder))

    def starting_at(self, since: Value | None, kind: ColumnType | None) -> Query:
        """With `$since` as a cursor's value. `kind` is the declared type of its column."""
        literal = DUCKDB.literal(since)
        value = exp.paren(exp.maybe_parse(DUCKDB.cast(literal, kind) if kind else literal, dialect="duckdb"))

        def filled(node: exp.Expr) -> exp.Expr:
            return value.copy() if isinstance(node, exp.Placeholder) and same_name(node.name, "since") else node

        return replace(self, tree=self.tree.transform(filled))

    def given(self, values: Mapping[str, Value]) -> Query:
        """With each `$name` as that value. It becomes a literal of the parsed query, so it is never read as SQL."""
        known = NameMap(values)

        def filled(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Placeholder):
                return node
            if node.name not in known:
                raise QueryError(
                    f"${node.name} has no value. Declare it under `vars`; a partitioned table also has "
                    f"$partition_start and $partition_end. {suggestion(node.name, known)}".rstrip()
                )
            if node.arg_key == "alias" or isinstance(node.parent, exp.Table | exp.TableAlias | exp.Column):
                raise QueryError(f"${node.name} is a value, so it cannot name a table or a column.")
            return _literal(known[node.name])

        return replace(self, tree=self.tree.transform(filled)) if self.parameters else self


def _literal(value: Value) -> exp.Expr:
    if isinstance(value, datetime):
        return exp.cast(exp.Literal.string(value.isoformat(" ")), "timestamptz")
    if isinstance(value, date):
        return exp.cast(exp.Literal.string(value.isoformat()), "date")
    if isinstance(value, Decimal):
        number = exp.Literal.number(f"{value.copy_abs():f}")
        return exp.paren(exp.Neg(this=number)) if value < 0 else number
    return exp.convert(value)


def _as_placeholder(node: exp.Expr, text: str) -> exp.Expr:
    """Other dialects than DuckDB's read `$name` as a parameter of the server, or as a column."""
    is_bare = isinstance(node, exp.Column) and not node.table and not node.this.args.get("quoted")
    spelt = f"${node.name}" if isinstance(node, exp.Parameter) else node.name if is_bare else ""
    return exp.Placeholder(this=spelt[1:]) if re.fullmatch(r"\$[A-Za-z]\w*", spelt) and spelt in text else node


def dialect_of(file: SqlFile) -> str | None:
    """sqlglot's name for the dialect that the file's header gives."""
    name = file.header.get("dialect", "").lower()
    known = [dialect.value for dialect in Dialects if dialect.value]
    if name and _ALIASES.get(name, name) not in known:
        raise ProjectError(f"{file.path}: `{name}` is not a dialect. {did_you_mean(name, known)}")
    return _ALIASES.get(name, name) or None
