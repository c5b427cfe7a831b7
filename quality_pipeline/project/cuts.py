"""Which column of a growing table says what a partition reads of it, so that a batch rebuilds only those it touches."""

from __future__ import annotations

from sqlglot import exp

from quality_pipeline.contracts.types import TEMPORAL
from quality_pipeline.engines.select import tables_read
from quality_pipeline.names import same_name
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import TableSpec
from quality_pipeline.project.partition_column import aligned_inputs


def cut_column(table: TableSpec, source: TableSpec, *, declared: bool) -> str | None:
    """None unless a partition is known to need no other rows, or its contract has `declared` how far back it reads."""
    partitions, body = table.contract.partitions, table.body
    moments = [name for name, spec in source.contract.columns.items() if spec.type and spec.type.kind in TEMPORAL]
    if not partitions or not source.contract.write or not body:
        return None
    found = []
    if not isinstance(body, Function) and (declared or _reads_row_by_row(body.tree, source.name)):
        # Without a GROUP BY, `max(at)` is that of all times.
        selects = (node.parent_select for node in body.tree.find_all(exp.Min, exp.Max))
        totals = any(select and not select.args.get("group") for select in selects)

        def gives(name: str) -> bool:
            return (
                not totals
                and not _is_coarser(body.tree, partitions.every)
                and bool(aligned_inputs(body.tree, partitions.column, partitions.timezone, {source.name: name}))
            )

        # `$partition_start` as the partitions' column goes with any column.
        found = [
            name for name in moments if _is_filtered(body.tree, source.name, name) or (gives(name) and not gives("\0"))
        ]
    found += [name for name in moments if declared and same_name(name, partitions.column)]
    return next(iter(found), None)


def _reads_row_by_row(tree: exp.Expr, table: str) -> bool:
    """Whether no row of the table bears on the result for another time, as it does in a running total."""
    ctes = [cte.alias for cte in tree.find_all(exp.CTE)]
    named = [node.name for node in tree.find_all(exp.Table)]
    once = sum(same_name(node.name, table) for node in tables_read(tree)) == 1
    once = once and all(sum(same_name(name, cte) for name in named) <= 1 for cte in ctes)
    picks = tree.find(
        exp.Window, exp.Limit, exp.Offset, exp.Fetch, exp.TableSample, exp.Rollup, exp.Cube, exp.GroupingSets
    )
    is_asof = any(join.method == "ASOF" for join in tree.find_all(exp.Join))
    return once and not (picks or is_asof or any(node.args.get("on") for node in tree.find_all(exp.Distinct)))


def _is_coarser(tree: exp.Expr, every: str) -> bool:
    """Whether it may truncate a time to more than a partition, and so gather the rows of several."""
    units = ["second", "minute", "hour", "day", "month"]
    found = [node.text("unit").lower() for node in tree.find_all(exp.DateTrunc, exp.TimestampTrunc)]
    found += ["day" for node in tree.find_all(exp.Cast) if node.is_type("date")]
    found += ["day"] * bool(tree.find(exp.Date, exp.TsOrDsToDate))
    return bool(tree.find(exp.DateBin)) or not set(found) <= set(units[: units.index(every) + 1])


def _is_filtered(tree: exp.Expr, table: str, column: str) -> bool:
    """Whether the SELECT that reads the table alone has `column >= $partition_start AND column < $partition_end`."""
    select = next((node.parent_select for node in tables_read(tree) if same_name(node.name, table)), None)
    where = select and not select.args.get("joins") and select.args.get("where")
    if not where:
        return False
    parts = list(where.this.flatten()) if isinstance(where.this, exp.And) else []
    return all(
        any(
            isinstance(part, kind)
            and isinstance(part.left, exp.Column)
            and same_name(part.left.name, column)
            and isinstance(part.right, exp.Placeholder)
            and same_name(part.right.name, bound)
            for part in parts
        )
        for kind, bound in ((exp.GTE, "partition_start"), (exp.LT, "partition_end"))
    )
