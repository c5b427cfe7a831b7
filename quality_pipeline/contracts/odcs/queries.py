"""A SQL quality rule as `expect` or `metric`, where its query is one measure of its own table."""

from __future__ import annotations

import re

from sqlglot import exp

from quality_pipeline.contracts.expressions import parse_statements, write
from quality_pipeline.contracts.odcs.draft import Draft, Unenforceable
from quality_pipeline.contracts.odcs.limits import Limits
from quality_pipeline.errors import QueryError
from quality_pipeline.names import same_name

_PLACEHOLDER = re.compile(r'(["`]?)\$?\{(?:(object|table|model)|property|column|field)\}\1')
_AS_FILE = "Put it in a SQL check, under checks/."


def check_of(draft: Draft, query: str, column: str | None, limits: Limits) -> dict[str, str]:
    try:
        select = _select(draft, query, column)
        measure, where = select.expressions[0].unalias(), select.args.get("where")
        tolerance = None if limits.percent else limits.tolerance()
        if where and tolerance is not None and write(measure, "duckdb") in ("COUNT(*)", "COUNT(1)"):
            violation = where.this.unnest()
            kept = violation.this.unnest() if isinstance(violation, exp.Not) else exp.not_(violation)
            return {"expect": write(kept, "duckdb"), **tolerance}
        return limits.metric(write(measure, "duckdb")) | ({"where": write(where.this, "duckdb")} if where else {})
    except (ValueError, QueryError) as error:
        raise Unenforceable(str(error)) from None


def _select(draft: Draft, query: str, column: str | None) -> exp.Select:
    """The query, with each column bare and under its physical name."""

    def fill(placeholder: re.Match[str]) -> str:
        name = draft.names[0] if placeholder[2] else column
        return exp.to_identifier(name, quoted=True).sql(draft.dialect) if name else placeholder[0]

    statements = parse_statements(_PLACEHOLDER.sub(fill, query), draft.dialect)
    select = statements[0] if len(statements) == 1 else None
    if not isinstance(select, exp.Select) or len(select.expressions) != 1:
        raise Unenforceable(f"it is not one SELECT of one value. {_AS_FILE}")
    clauses = {key.rstrip("_") for key, value in select.args.items() if value}
    tables = list(select.find_all(exp.Table))
    simple = clauses <= {"expressions", "from", "where"} and len(list(select.find_all(exp.Select))) == 1
    if not simple or len(tables) != 1 or not draft.is_named(tables[0].name):
        raise Unenforceable(f"it is more than one aggregate of this table, with a WHERE. {_AS_FILE}")
    if not select.find(exp.Is) and any(
        isinstance(side, exp.Literal) and not side.this
        for equal in select.find_all(exp.EQ)
        for side in (equal.left, equal.right)
    ):
        raise Unenforceable("it looks for empty text, which a contract sees as missing. Use `missingValues`.")
    for node in select.find_all(exp.Column):
        if same_name(node.table, tables[0].alias_or_name):
            for part in ("table", "db", "catalog"):
                node.set(part, None)
        if not node.table and not same_name(draft.column(node.name), node.name):
            node.set("this", exp.to_identifier(draft.column(node.name), quoted=True))
    return select
