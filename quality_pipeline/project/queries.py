"""A pipeline's SELECT: the tables that it reads, and whether they alone decide its result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import Dialects, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from quality_pipeline.contracts.expressions import parse_statements, reads_clock
from quality_pipeline.errors import ProjectError, did_you_mean
from quality_pipeline.project.sql_file import SqlFile

_ALIASES = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql"}
_GENERATORS = {"range", "generate_series", "exploding_generate_series", "unnest", "json_each", "repeat"}


@dataclass(frozen=True, eq=False)
class Query:
    """`unknowable` says why equal inputs may give another result."""

    file: SqlFile
    dialect: str
    tree: exp.Expr
    inputs: tuple[str, ...]
    unknowable: str | None

    @classmethod
    def parse(cls, file: SqlFile) -> Query:
        dialect = dialect_of(file) or "duckdb"
        try:
            statements = parse_statements(file.text, dialect)
            tree = statements[0] if len(statements) == 1 else None
            if not isinstance(tree, exp.Query | exp.Pivot) or tree.find(exp.Into, exp.DML):
                raise ValueError("expected exactly one SELECT. The toolkit itself does the writing.")
            tree = tree if isinstance(tree, exp.Query) else exp.select("*").from_(exp.Subquery(this=tree))
            inputs = tuple(dict.fromkeys(table.name for table in tables_read(tree)))
        except (ValueError, SqlglotError) as error:
            raise ProjectError(f"{file.path}: {error}") from None
        return cls(file, dialect, tree, inputs, _unknowable(tree))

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


def tables_read(tree: exp.Expr) -> Iterator[exp.Table]:
    """The nodes that name a stored table, rather than a CTE or a function."""
    ctes = {
        id(table)
        for scope in traverse_scope(tree)
        for table in scope.tables
        if not table.db and table.name.lower() in map(str.lower, scope.cte_sources)
    }
    return (t for t in list(tree.find_all(exp.Table)) if isinstance(t.this, exp.Identifier) and id(t) not in ctes)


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
