"""DuckDB's clauses that other engines lack, in terms of those that all have."""

from __future__ import annotations

from collections.abc import Collection

from sqlglot import exp

from quality_pipeline.engines.translation.operands import name_of


def ordered_by_all(order: exp.Order) -> exp.Order:
    """ORDER BY ALL, spelt out."""
    query, way = order.find_ancestor(exp.Query), order.expressions[0].args
    places = range(1, len(query.selects) + 1) if query else ()
    return exp.Order(expressions=[exp.Ordered(**{**way, "this": exp.Literal.number(place)}) for place in places])


def grouped(original: exp.Select, query: exp.Expr, aggregates: Collection[str]) -> exp.Expr:
    """GROUP BY ALL, spelt out."""

    def is_aggregate(node: exp.Expr) -> bool:
        return isinstance(node, exp.Func) and name_of(node) in aggregates

    if (group := original.args.get("group")) and group.args.get("all"):
        places = [
            exp.Literal.number(place)
            for place, output in enumerate(original.selects, 1)
            if output.find(exp.Column)
            and not any(map(is_aggregate, output.walk(prune=lambda n: isinstance(n, exp.Query))))
        ]
        query.set("group", exp.Group(expressions=places) if places else None)
    return query


def without_qualify(query: exp.Expr) -> exp.Expr:
    """QUALIFY as a filter around the query, with what follows it (DISTINCT, ORDER BY, LIMIT) moved outside."""
    if not (condition := query.args.pop("qualify", None)):
        return query
    later = {key: query.args.pop(key, None) for key in ("distinct", "order", "limit", "offset")}
    outputs = [exp.Var(this=output.args["alias"].name) for output in query.expressions]
    keys = [key.this for key in later["order"].expressions] if later["order"] else []
    keys += later["distinct"].args["on"].expressions if later["distinct"] and later["distinct"].args.get("on") else []
    for key in [key for key in keys if key not in outputs and not key.is_number]:
        name = f"_quality_key_{keys.index(key)}"
        query.append("expressions", exp.Alias(this=key.copy(), alias=exp.Var(this=name)))
        key.replace(exp.Var(this=name))
    query.append("expressions", exp.Alias(this=condition.this, alias=exp.Var(this="_quality_keep")))
    inner = exp.From(this=exp.Subquery(this=query, alias=exp.TableAlias(this=exp.Var(this="q"))))
    return exp.Select(expressions=outputs, from_=inner, where=exp.Where(this=exp.Var(this="_quality_keep")), **later)
