"""The diff of two relations, in SQL that every engine runs.

Equal rows cancel each other, one for one. A key that is then left with one old and one new row has changed; any other
row that is left was added or removed. Grouping does the matching, so NULL equals NULL and NaN equals NaN.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from quality_pipeline.audit.samples import SAMPLE_ROWS, first_rows
from quality_pipeline.contracts.key_rules import Unique
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.redaction import Row
from quality_pipeline.contracts.types import BOOLEAN, INTEGER
from quality_pipeline.contracts.writing import VALID_FROM
from quality_pipeline.diff.columns import SharedColumn, column_changes, shared_columns
from quality_pipeline.diff.model import ChangedRow, Diff, Samples
from quality_pipeline.engines.engine import Engine, Relation

# From this many rows on, checksums first find the buckets of keys that differ, and only their rows are compared.
BUCKETED_ROWS = 20_000
ROWS_PER_BUCKET, MOST_BUCKETS = 8, 2**20


def key_of(contract: Contract) -> tuple[str, ...]:
    """The key that a table is written by, or else its first `unique` for every row, preferring one that is enforced."""
    if contract.write and contract.write.key:
        return (*contract.write.key, *([VALID_FROM] if contract.write.kind == "history" else []))
    rules = [rule for rule in contract.rules if isinstance(rule, Unique) and not rule.where]
    keys = [rule.parts for rule in sorted(rules, key=lambda rule: (bool(rule.expressions), rule.on_failure == "warn"))]
    return keys[0] if keys else ()


def compare(engine: Engine, old: Relation | None, new: Relation | None, key: Sequence[str] = ()) -> Diff:
    """The diff, not yet redacted. None is a table that is not there. A key that either side lacks is not used."""
    old_rows, new_rows = (engine.count(side) if side else 0 for side in (old, new))
    changes = column_changes(old.columns, new.columns) if old and new else []
    diff = Diff(old_rows=old_rows, new_rows=new_rows, changed_columns=changes)
    shared = shared_columns(engine.dialect, old.columns if old else {}, new.columns if new else {})
    keys = [shared[name] for name in key] if all(name in shared for name in key) else []
    diff = replace(diff, key=[column.name for column in keys])
    if not (old and new and old_rows and new_rows and shared):
        samples = Samples(first_rows(engine, new) if new else [], first_rows(engine, old) if old else [])
        return replace(diff, added=new_rows, removed=old_rows, samples=samples)
    comparison = _Comparison(engine, list(shared.values()), keys)
    return comparison.summary(comparison.unmatched(old, new, max(old_rows, new_rows)), diff)


def _aliases(columns: Iterable[SharedColumn]) -> list[str]:
    return [operand.alias for column in columns for operand in column.operands]


class _Comparison:
    """The queries that compare an old and a new set of rows."""

    def __init__(self, engine: Engine, columns: list[SharedColumn], keys: list[SharedColumn]) -> None:
        self.engine, self.columns, self.keys = engine, columns, keys
        self.operands = [operand for column in columns for operand in column.operands]
        self.types = {operand.alias: operand.type for operand in self.operands}
        self.identity = _aliases(keys or columns)

    def unmatched(self, old: Relation, new: Relation, most: int) -> Relation:
        """The rows that do not cancel. `n` counts copies, below 0 for old ones; `paired` marks a changed row's two."""
        engine, values = self.engine, ", ".join(self.types)
        sides = [
            engine.select(old.sql, {each.alias: (each.old, each.type) for each in self.operands}),
            engine.select(new.sql, {each.alias: (each.new, each.type) for each in self.operands}),
        ]
        rows = f"(SELECT *, -1 AS n FROM {sides[0].sql} AS t UNION ALL SELECT *, 1 AS n FROM {sides[1].sql} AS t)"
        wanted = self._in_differing_bucket(sides, most) if most >= BUCKETED_ROWS else "TRUE"
        left = f"(SELECT {values}, sum(n) AS n FROM {rows} AS t WHERE {wanted} GROUP BY {values} HAVING sum(n) <> 0)"
        same_key = f"OVER (PARTITION BY {', '.join(self.identity)})"
        paired = f"(sum(n) {same_key} = 0 AND sum(abs(n)) {same_key} = 2)" if self.keys else "FALSE"
        outputs = {alias: (alias, kind) for alias, kind in self.types.items()}
        outputs |= {"n": (engine.dialect.cast("n", INTEGER), INTEGER), "paired": (paired, BOOLEAN)}
        return engine.stage(engine.select(left, outputs))

    def _in_differing_bucket(self, sides: list[Relation], most: int) -> str:
        """A condition that every row of a key meets if any of them differs, and few others do."""
        dialect = self.engine.dialect
        bucket = f"({dialect.hash(self.identity)} % {min(most // ROWS_PER_BUCKET, MOST_BUCKETS)})"
        sums = " UNION ALL ".join(
            f"SELECT {bucket} AS b, {dialect.checksum(self.types)} AS s FROM {side.sql} AS t GROUP BY 1"
            for side in sides
        )
        differing = f"(SELECT b FROM ({sums}) AS t GROUP BY b HAVING count(*) = 1 OR min(s) <> max(s))"
        return f"{bucket} IN (SELECT b FROM {self.engine.stage(Relation(differing, {})).sql} AS d)"

    def summary(self, unmatched: Relation, diff: Diff) -> Diff:
        [(added, removed, pairs)] = self.engine.fetch(
            "SELECT sum(CASE WHEN n > 0 AND NOT paired THEN n END), sum(CASE WHEN n < 0 AND NOT paired THEN -n END), "
            f"{self.engine.dialect.count_if('paired')} FROM {unmatched.sql} AS t"
        )
        old_and_new = self._first(unmatched, "paired", 2 * SAMPLE_ROWS) if pairs else []
        samples = Samples(
            self._sample(unmatched, "n > 0 AND NOT paired") if added else [],
            self._sample(unmatched, "n < 0 AND NOT paired") if removed else [],
            list(map(self._changed_row, old_and_new[::2], old_and_new[1::2])),
        )
        columns = self._column_counts(unmatched) if pairs else {}
        return replace(
            diff, added=int(added or 0), removed=int(removed or 0), changed=pairs // 2, columns=columns, samples=samples
        )

    def _column_counts(self, unmatched: Relation) -> dict[str, int]:
        others = [column for column in self.columns if column not in self.keys]
        flags = ", ".join(
            " OR ".join(f"({alias} IS DISTINCT FROM lag({alias}) OVER w)" for alias in _aliases([column]))
            + f" AS d{at}"
            for at, column in enumerate(others)
        )
        window = f"WINDOW w AS (PARTITION BY {', '.join(self.identity)} ORDER BY n)"
        sums = ", ".join(f"sum(CASE WHEN d{at} THEN 1 ELSE 0 END)" for at in range(len(others)))
        [counts] = self.engine.fetch(
            f"SELECT {sums} FROM (SELECT n, {flags} FROM {unmatched.sql} AS t WHERE paired {window}) AS t WHERE n > 0"
        )
        return {column.name: int(count) for column, count in zip(others, counts, strict=True) if count}

    def _first(self, unmatched: Relation, condition: str, limit: int) -> list[dict[str, Any]]:
        """Rows of operands, by key and with old before new."""
        order = ", ".join(f"{alias} NULLS LAST" for alias in (*self.identity, "n"))
        rows = self.engine.fetch(
            f"SELECT {', '.join(self.types)} FROM {unmatched.sql} AS t WHERE {condition} ORDER BY {order} LIMIT {limit}"
        )
        return [dict(zip(self.types, row, strict=True)) for row in rows]

    def _sample(self, unmatched: Relation, condition: str) -> list[Row]:
        return [_values(self.columns, row) for row in self._first(unmatched, condition, SAMPLE_ROWS)]

    def _changed_row(self, old: dict[str, Any], new: dict[str, Any]) -> ChangedRow:
        def same(one: Any, other: Any) -> bool:
            return bool(one == other or (one != one and other != other))  # NaN

        differing = [c for c in self.columns if not all(same(old[alias], new[alias]) for alias in _aliases([c]))]
        return ChangedRow(_values(self.keys, new), _values(differing, old), _values(differing, new))


def _values(columns: Iterable[SharedColumn], row: dict[str, Any]) -> Row:
    return {column.name: column.value(row) for column in columns}
