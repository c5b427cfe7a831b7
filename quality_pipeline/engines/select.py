"""A user's SELECT as a relation of an engine, with each table's name pointed at given rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from quality_pipeline.contracts.expressions import parse_statements, write
from quality_pipeline.contracts.types import FLOAT, STRING
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError
from quality_pipeline.names import NameMap, NameSet, folded


@dataclass(frozen=True, eq=False)
class Select:
    """A parsed SELECT. `inputs` are the names of the tables that it reads."""

    dialect: str
    tree: exp.Expr
    inputs: tuple[str, ...]


def parse_select(text: str, dialect: str = "duckdb") -> Select:
    """Parse exactly one SELECT. Raises ValueError that says what is wrong."""
    statements = parse_statements(text, dialect)
    tree = statements[0] if len(statements) == 1 else None
    if not isinstance(tree, exp.Query | exp.Pivot) or tree.find(exp.Into, exp.DML):
        raise ValueError("expected exactly one SELECT. The toolkit itself does the writing.")
    tree = tree if isinstance(tree, exp.Query) else exp.select("*").from_(exp.Subquery(this=tree))
    for output in tree.selects:
        # DuckDB names such a column by its SQL, which would tell where each store keeps the tables.
        if not output.alias and output.find(exp.Table):
            output.replace(exp.alias_(output.copy(), output.sql(dialect, comments=False), quoted=True))
    try:
        return Select(dialect, tree, tuple(dict.fromkeys(table.name for table in tables_read(tree))))
    except SqlglotError as error:
        raise ValueError(str(error)) from None


def tables_read(tree: exp.Expr) -> Iterator[exp.Table]:
    """The nodes that name a stored table, rather than a CTE or a function."""
    ctes = {
        id(table)
        for scope in traverse_scope(tree)
        for table in scope.tables
        if not table.db and table.name in NameSet(scope.cte_sources)
    }
    return (t for t in list(tree.find_all(exp.Table)) if isinstance(t.this, exp.Identifier) and id(t) not in ctes)


def bind(query: Select, tables: Mapping[str, Relation], engine: Engine) -> Relation:
    """The query's result over `tables`. Raises QueryError if the query is wrong or cannot be translated.

    On another engine DuckDB still says which names and types the result has, so that every store gets one table.
    """
    if (local := engine.local) is engine:
        return engine.relation(_for_duckdb(query, tables))
    blanks = {
        name: local.select("(SELECT 1)", {c: (DUCKDB.cast("NULL", kind), kind) for c, kind in rows.columns.items()})
        for name, rows in tables.items()
    }
    try:
        blank = _for_duckdb(query, blanks)
        shape = local.relation(blank).columns
    except QueryError:
        if query.dialect != engine.dialect.sqlglot:
            raise
        return engine.relation(_translated(query, tables, engine))  # SQL that only this engine knows
    places = ", ".join(f"c{index}" for index in range(len(shape)))
    source = f"(SELECT * FROM {_translated(query, tables, engine)} AS q ({places}))"
    values = [f"c{index}" for index in range(len(shape))]
    if FLOAT in shape.values():  # a float32 is widened through its shortest spelling, as DuckDB's relation does it
        natives = [row[1] for row in local.fetch(f"DESCRIBE SELECT * FROM {blank} AS t")]
        values = [engine.dialect.cast(v, STRING) if n == "FLOAT" else v for v, n in zip(values, natives, strict=True)]
    outputs = {c: (engine.dialect.cast(v, kind), kind) for v, (c, kind) in zip(values, shape.items(), strict=True)}
    return engine.select(source, outputs)


def _for_duckdb(query: Select, tables: Mapping[str, Relation]) -> str:
    return _pointed(query.tree.copy(), {name: rows.sql for name, rows in tables.items()}, "duckdb")


def _translated(query: Select, tables: Mapping[str, Relation], engine: Engine) -> str:
    dialect = engine.dialect
    rewriter = dialect.rewriter() if query.dialect != dialect.sqlglot else None
    # SQL in a third dialect means what it means once it is DuckDB's.
    through_duckdb = rewriter and query.dialect != "duckdb"
    tree = parse_statements(write(query.tree, "duckdb"))[0] if through_duckdb else query.tree.copy()
    for identifier in tree.find_all(exp.Identifier):
        identifier.set("this", folded(identifier.this))
    if rewriter:
        return f"({rewriter.query_sql(tree, _bare_tables(tree), tables, engine.local)})"
    sources = {
        table: engine.select(rows.sql, {folded(c): (dialect.name(c), kind) for c, kind in rows.columns.items()}).sql
        for table, rows in tables.items()
    }
    return _pointed(tree, sources, dialect.sqlglot)


def _pointed(tree: exp.Expr, sources: Mapping[str, str], dialect: str) -> str:
    """The query in brackets, with each table's name replaced by the SQL that `sources` has for it."""
    by_name = NameMap(sources)
    for table in _bare_tables(tree):
        table.set("this", exp.Var(this=by_name[table.name]))
    return f"({write(tree, dialect)})"


def _bare_tables(tree: exp.Expr) -> list[exp.Table]:
    """The nodes of the stored tables, each given an alias and left without a schema."""
    tables = list(tables_read(tree))
    for table in tables:
        if not table.alias:
            table.set("alias", exp.TableAlias(this=table.this.copy()))
        table.set("db", None)
        table.set("catalog", None)
    names = NameSet(table.name for table in tables)
    for column in tree.find_all(exp.Column):
        if column.db and column.table in names:
            column.set("db", None)
            column.set("catalog", None)
    return tables
