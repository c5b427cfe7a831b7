"""Finding the rows of one relation in another, in SQL that every engine runs as a hash join or an index look-up."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.engines.dialect import Dialect

if TYPE_CHECKING:
    from quality_pipeline.engines.engine import Engine, Relation


def same_key(dialect: Dialect, key: Iterable[str]) -> str:
    """A condition on the rows `t` and `o`. A key with a NULL part equals none."""
    return " AND ".join(f"t.{name} = o.{name}" for name in map(dialect.name, key))


def has_key(dialect: Dialect, other: Relation, key: Iterable[str], *also: str) -> str:
    """A condition on a row `t`: `other` has a row `o` with the same key, for which `also` holds."""
    return f"EXISTS (SELECT 1 FROM {other.sql} AS o WHERE {' AND '.join([same_key(dialect, key), *also])})"


def as_texts(dialect: Dialect, rows: Relation, columns: Iterable[str]) -> list[str]:
    """The columns of a row `t` as texts that are equal only for equal values."""
    return [dialect.exact_text(f"t.{dialect.name(name)}", rows.columns[name]) for name in columns]


def difference(engine: Engine, rows: Relation, other: Relation, columns: Iterable[str] | None = None) -> Relation:
    """`rows`, less one for each row of `other` that is equal in these columns, or in all. NULL equals NULL."""
    names = list(columns or rows.columns)
    return difference_by(
        engine, rows, as_texts(engine.dialect, rows, names), other, as_texts(engine.dialect, other, names)
    )


def difference_by(
    engine: Engine, rows: Relation, own: Sequence[str], other: Relation, theirs: Sequence[str]
) -> Relation:
    """`difference`, by the texts that `own` and `theirs` make of each side's row `t`."""

    def numbered(relation: Relation, values: Sequence[str], carried: Iterable[str]) -> Relation:
        hashed = engine.dialect.hash(values)
        outputs = {name: (f"t.{engine.dialect.name(name)}", relation.columns[name]) for name in carried}
        outputs |= {f"_qp_v{index}": (value, STRING) for index, value in enumerate(values)}
        found = engine.select(relation.sql, outputs | {"_qp_hash": (hashed, INTEGER)})
        copy = "row_number() OVER (PARTITION BY t._qp_hash ORDER BY t._qp_hash)"
        outputs = {name: (f"t.{engine.dialect.name(name)}", kind) for name, kind in found.columns.items()}
        return engine.select(found.sql, outputs | {"_qp_copy": (copy, INTEGER)})

    # The hash gives every engine an equality to join on; the values then decide.
    equal = [f"t._qp_v{index} IS NOT DISTINCT FROM o._qp_v{index}" for index in range(len(own))]
    found = has_key(engine.dialect, numbered(other, theirs, ()), ("_qp_hash", "_qp_copy"), *equal)
    return engine.pick(numbered(rows, own, rows.columns), rows.columns, f"WHERE NOT {found}")
