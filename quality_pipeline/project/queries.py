"""A pipeline's SELECT: the tables that it reads, and whether they alone decide its result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import Dialects, exp

from quality_pipeline.contracts.determinism import volatile_reason
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.engines.select import Select, parse_select
from quality_pipeline.errors import ProjectError, QueryError, did_you_mean
from quality_pipeline.names import NameMap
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
        return cls(dialect, select.tree, select.inputs, file, volatile_reason(select.tree))

    @property
    def digest(self) -> str:
        """The same for any comments and layout."""
        return f"{self.dialect}: {self.tree.sql(self.dialect, comments=False)}"

    @cached_property
    def reads_order(self) -> bool:
        """Whether the result may depend on the order of the inputs' rows."""
        return reads_order(self.tree)

    def within(self, window: Window | None) -> Query:
        """With `$partition_start` and `$partition_end` as the window's instants."""
        bounds = NameMap({"partition_start": window.start, "partition_end": window.end} if window else {})

        def filled(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Placeholder):
                return node
            if node.name not in bounds:
                raise QueryError("The only parameters are $partition_start and $partition_end, in a partitioned table.")
            return exp.cast(exp.Literal.string(bounds[node.name].isoformat(" ")), "timestamptz")

        return replace(self, tree=self.tree.transform(filled)) if self.tree.find(exp.Placeholder) else self


def dialect_of(file: SqlFile) -> str | None:
    """sqlglot's name for the dialect that the file's header gives."""
    name = file.header.get("dialect", "").lower()
    known = [dialect.value for dialect in Dialects if dialect.value]
    if name and _ALIASES.get(name, name) not in known:
        raise ProjectError(f"{file.path}: `{name}` is not a dialect. {did_you_mean(name, known)}")
    return _ALIASES.get(name, name) or None
