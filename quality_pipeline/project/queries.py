"""A pipeline's SELECT: the tables that it reads, and whether they alone decide its result."""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import Dialects, exp

from quality_pipeline.contracts.expressions import reads_clock
from quality_pipeline.errors import ProjectError, did_you_mean
from quality_pipeline.project.sql_file import SqlFile
from quality_pipeline.stores.translate import Select, parse_select

_ALIASES = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql"}
_GENERATORS = {"range", "generate_series", "exploding_generate_series", "unnest", "json_each", "repeat"}


@dataclass(frozen=True, eq=False)
class Query(Select):
    """`unknowable` says why equal inputs may give another result."""

    file: SqlFile
    unknowable: str | None

    @classmethod
    def parse(cls, file: SqlFile) -> Query:
        dialect = dialect_of(file) or "duckdb"
        try:
            select = parse_select(file.text, dialect)
        except ValueError as error:
            raise ProjectError(f"{file.path}: {error}") from None
        return cls(dialect, select.tree, select.inputs, file, _unknowable(select.tree))

    @property
    def code(self) -> str:
        """The same for any comments and layout."""
        return f"{self.dialect}: {self.tree.sql(self.dialect, comments=False)}"


def dialect_of(file: SqlFile) -> str | None:
    """sqlglot's name for the dialect that the file's header gives."""
    name = file.header.get("dialect", "").lower()
    known = [dialect.value for dialect in Dialects if dialect.value]
    if name and _ALIASES.get(name, name) not in known:
        raise ProjectError(f"{file.path}: `{name}` is not a dialect. {did_you_mean(name, known)}")
    return _ALIASES.get(name, name) or None


def _unknowable(tree: exp.Expr) -> str | None:
    if reads_clock(tree):
        return "it reads the clock"
    if tree.find(exp.Rand, exp.Uuid, exp.TableSample):
        return "it draws random values"
    calls = (table.this for table in tree.find_all(exp.Table) if isinstance(table.this, exp.Func))
    if any(
        (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower() not in _GENERATORS for call in calls
    ):
        return "it reads from outside the pipeline"
    return None
