"""Finding the rows of one relation in another, in SQL that every engine runs as a hash join or an index look-up."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from quality_pipeline.engines.dialect import Dialect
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

    def numbered(relation: Relation, values: Sequence[str], carried: str) -> str:
        texts = ", ".join(f"{value} AS _qp_v{index}" for index, value in enumerate(values))
        hashed = f"(SELECT {carried}{texts}, {engine.dialect.hash(values)} AS _qp_hash FROM {relation.sql} AS t)"
        return (
            f"(SELECT t.*, row_number() OVER (PARTITION BY _qp_hash ORDER BY _qp_hash) AS _qp_copy FROM {hashed} AS t)"
        )

    # The hash gives every engine an equality to join on; the values then decide.
    equal = [f"t._qp_v{index} IS NOT DISTINCT FROM o._qp_v{index}" for index in range(len(own))]
    found = has_key(engine.dialect, Relation(numbered(other, theirs, ""), {}), ("_qp_hash", "_qp_copy"), *equal)
    return engine.pick(Relation(numbered(rows, own, "t.*, "), rows.columns), rows.columns, f"WHERE NOT {found}")
