"""Whether a SELECT's result may depend on the order of its inputs' rows."""

from __future__ import annotations

from sqlglot import exp

from quality_pipeline.contracts.determinism import SCALAR_FUNCTIONS
from quality_pipeline.names import same_name

_ORDER_FREE_AGGREGATES = (
    *(exp.Count, exp.CountIf, exp.Sum, exp.Avg, exp.Min, exp.Max, exp.Median, exp.LogicalAnd, exp.LogicalOr),
    *(exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop, exp.Corr, exp.CovarPop, exp.CovarSamp),
    *(exp.PercentileCont, exp.PercentileDisc, exp.Quantile, exp.Grouping),
)
_RANKS = (exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist)  # tied rows get equal values


def reads_order(tree: exp.Expr) -> bool:
    """False only where every part of the query is known to give the same rows in any order."""
    return any(map(_reads_order, tree.walk()))


def _reads_order(node: exp.Expr) -> bool:
    match node:
        case exp.Limit() | exp.Offset() | exp.Fetch():
            return not _is_totally_ordered(node.parent)
        case exp.Distinct():
            return bool(node.args.get("on"))
        case exp.Join():
            return node.method in ("POSITIONAL", "ASOF")
        case exp.WindowSpec():
            return str(node.args.get("kind")).upper() == "ROWS"
        case exp.Column():
            return same_name(node.name, "rowid")
        case exp.Array():
            return bool(node.find(exp.Query))
        case exp.Anonymous():
            return node.name not in SCALAR_FUNCTIONS
        case exp.AggFunc():
            return type(node) not in (*_ORDER_FREE_AGGREGATES, *_RANKS) and not _sorts_its_values(node)
    return isinstance(node, exp.RowNumber | exp.TableSample | exp.List | exp.Collate)


def _is_totally_ordered(query: exp.Expr | None) -> bool:
    """Whether rows that tie in the ORDER BY are equal: it names every output, or every key of the GROUP BY."""
    if not isinstance(query, exp.Select) or not query.args.get("order"):
        return False
    outputs = [output.unalias() for output in query.selects]
    aliases = {output.alias: output.unalias() for output in query.selects if output.alias}

    def meant(key: exp.Expr) -> exp.Expr:
        if key.is_int and 0 < int(key.name) <= len(outputs):
            return outputs[int(key.name) - 1]
        return aliases.get(key.name, key) if isinstance(key, exp.Column) and not key.table else key

    keys = [meant(key.this) for key in query.args["order"].expressions]
    if any(isinstance(key, exp.Var) and key.name.upper() == "ALL" for key in keys):
        return True
    group = query.args.get("group")
    # In a GROUP BY a name is the input's column first, so only positions are looked up.
    groups = [meant(key) if key.is_int else key for key in group.expressions] if group else []
    return not query.is_star and any(needed and all(key in keys for key in needed) for needed in (outputs, groups))


def _sorts_its_values(aggregate: exp.AggFunc) -> bool:
    """As in `string_agg(name ORDER BY name)`. Sorting by anything else leaves ties."""
    order = aggregate.this
    if not isinstance(order, exp.Order) or not isinstance(aggregate, exp.GroupConcat | exp.ArrayAgg):
        return False
    values = order.this.expressions if isinstance(order.this, exp.Distinct) else [order.this]
    return all(value in [key.this for key in order.expressions] for value in values)
