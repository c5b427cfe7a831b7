"""Which of a query's columns are made from sensitive ones. What cannot be traced counts as sensitive."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import Node, lineage
from sqlglot.optimizer.qualify import qualify

from quality_pipeline.engines.select import tables_read
from quality_pipeline.project.queries import Query


def sensitive_outputs(
    query: Query,
    outputs: Sequence[str],
    inputs: Mapping[str, Collection[str]],
    sensitive: Mapping[str, Collection[str]],
) -> frozenset[str]:
    """`inputs` has each table's columns and `sensitive` its sensitive ones. Those and the result are in lower case."""
    everything = frozenset(name.lower() for name in outputs)
    if not any(sensitive.values()):
        return frozenset()
    tree = query.tree.copy()
    for identifier in tree.find_all(exp.Identifier):
        identifier.set("this", identifier.this.lower())
    for table in tables_read(tree):
        table.set("db", None)
        table.set("catalog", None)
    schema: dict[str, object] = {table: dict.fromkeys(columns, "text") for table, columns in inputs.items()}
    try:
        tree = qualify(tree, schema=schema, dialect="duckdb")
        names = tree.named_selects if isinstance(tree, exp.Query) else []
        if len(set(names)) != len(outputs) or _hides_columns(tree):
            return everything
        traced = [lineage(name, tree, schema=schema, dialect="duckdb") for name in names]
    except (SqlglotError, RecursionError):
        return everything
    return frozenset(
        output.lower()
        for output, root in zip(outputs, traced, strict=True)
        if any(_is_sensitive(node, sensitive) for node in root.walk() if not node.downstream)
    )


def _hides_columns(tree: exp.Expr) -> bool:
    """Whether the query uses columns without naming them, or moves values in ways that lineage does not follow."""
    stars = (star for star in tree.find_all(exp.Star) if not isinstance(star.parent, exp.Count))
    return (
        any(stars)
        or bool(tree.find(exp.Columns, exp.TableColumn, exp.Pivot, exp.PositionalColumn))
        or any(node.args.get("recursive") or node.args.get("by_name") for node in tree.find_all(exp.With, exp.Union))
    )


def _is_sensitive(leaf: Node, sensitive: Mapping[str, Collection[str]]) -> bool:
    if isinstance(leaf.expression, exp.Table):
        column = exp.to_column(leaf.name, dialect="duckdb").name.lower()
        return column in sensitive.get(leaf.expression.name, ())
    return isinstance(leaf.expression, exp.Placeholder) or bool(leaf.expression.find(exp.Column))
