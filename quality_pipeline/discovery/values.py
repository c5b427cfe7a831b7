"""A column as its distinct values and their counts. Everything is judged on these, and so on all rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from quality_pipeline.audit.conform import is_present
from quality_pipeline.audit.parsing import Parser, without_unit
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import INTEGER, STRING, ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.sources.rows import FILE, Rows

MOST_COMMON = 50


@dataclass(frozen=True)
class Values:
    """A column's value counts: `relation` has each present value as `v`, and the number of its rows as `n`."""

    name: str
    rows: Rows
    relation: Relation

    @classmethod
    def of(cls, rows: Rows, name: str) -> Values:
        kind, value = rows.relation.columns[name], f"t.{DUCKDB.name(name)}"
        if kind.kind in ("other", "null"):
            kind, value = STRING, DUCKDB.cast(value, STRING)
        # What a comma in a number means depends on its file's separator.
        file = {FILE: (f"t.{FILE}", STRING)} if len(set(rows.delimiters.values())) > 1 else {}
        tail = f"WHERE {is_present(DUCKDB, value, kind)} GROUP BY ALL"
        counted = rows.engine.select(rows.relation.sql, {"v": (value, kind), "n": ("count(*)", INTEGER), **file}, tail)
        return cls(name, rows, rows.engine.stage(counted))

    @property
    def type(self) -> ColumnType:
        return self.relation.columns["v"]

    @cached_property
    def most_common(self) -> list[tuple[str, int]]:
        query = f"SELECT CAST(v AS VARCHAR), n FROM {self.relation.sql} AS t ORDER BY n DESC, v LIMIT {MOST_COMMON}"
        return [(text, count) for text, count in self.rows.engine.fetch(query)]

    def measure(self, *aggregates: str) -> tuple[Any, ...]:
        return self.rows.engine.fetch(f"SELECT {', '.join(aggregates)} FROM {self.relation.sql} AS t")[0]

    def count(self, *conditions: str) -> list[int]:
        """How many rows meet each condition."""
        return list(self.measure(*(f"coalesce(sum(n) FILTER ({condition}), 0)" for condition in conditions)))

    def has(self, condition: str) -> bool:
        return bool(self.rows.engine.fetch(f"SELECT 1 FROM {self.relation.sql} AS t WHERE {condition} LIMIT 1"))

    def matching(self, *patterns: str) -> list[int]:
        return self.count(*map(matches, patterns))

    def only(self, condition: str) -> Values:
        return replace(self, relation=self.relation.where(condition))

    def without(self, words: Iterable[str]) -> Values:
        listed = ", ".join(map(DUCKDB.text, words))
        return self.only(f"v NOT IN ({listed})") if listed else self

    def parsed(self, kind: ColumnType, read: ReadOptions, spelling: str | None = None, unit: str | None = None) -> str:
        """The SQL by which the audit gives `v` this type; NULL where it would fail."""
        return Parser(read, self.rows.delimiters, self.rows.iso_dates, zoned=False).parse("t.v", kind, spelling, unit)

    def without_unit(self, unit: str) -> Values:
        outputs = {name: (name, kind) for name, kind in self.relation.columns.items()}
        bare = self.rows.engine.select(self.relation.sql, outputs | {"v": (without_unit("t.v", unit), STRING)})
        return replace(self, relation=bare)

    def typed(self, inferred: Inferred, read: ReadOptions) -> Values:
        engine, kind = self.rows.engine, inferred.type or STRING
        value = self.parsed(kind, read, inferred.format, inferred.unit)
        parsed = engine.select(self.relation.sql, {"v": (value, kind), "n": ("n", INTEGER)})
        columns = {"v": ("v", kind), "n": (DUCKDB.cast("sum(n)", INTEGER), INTEGER)}
        counted = engine.select(parsed.sql, columns, "WHERE v IS NOT NULL GROUP BY v")
        return replace(self, relation=engine.stage(counted))


@dataclass(frozen=True)
class Inferred:
    """A column's type, `format` and `unit`. `note` says why it is text where one might expect otherwise.

    `example` is a value that shows it, kept apart as the column may be sensitive. `pattern` is a rule that
    stops values which are known to be damaged.
    """

    type: ColumnType | None
    format: str | None = None
    note: str = ""
    example: str | None = None
    unit: str | None = None
    pattern: str | None = None


def matches(pattern: str) -> str:
    return DUCKDB.matches("v", pattern)


def near_miss(values: Values, parsed: str, what: str) -> Inferred:
    """Text, with a note if nearly all of it is something else."""
    total, misfits = values.count("TRUE", f"{parsed} IS NULL")
    if not misfits or misfits > max(total / 5, 1) or total < 3:
        return Inferred(STRING)
    note = f"Text, as {misfits:,} of {total:,} values {'is' if misfits == 1 else 'are'} not {what}."
    return Inferred(STRING, note=note, example=values.only(f"{parsed} IS NULL").most_common[0][0])
