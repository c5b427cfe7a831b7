"""Each counting rule as SQL that tells its offending rows."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from quality_pipeline.audit.scan import Counts
from quality_pipeline.audit.scope import Columns, all_of
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.row_rules import CountingRule, RowRule, Type, ValueRule
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.types import INTEGER
from quality_pipeline.engines.duckdb.bit_sets import is_member
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Engine, Relation


@dataclass(frozen=True)
class Violation:
    """Conditions on a row of `t`. One that looks at other rows reads `mark`, which the query of `marking` adds.

    `harmless`: `violates` can be evaluated on any row, and so goes first, as few rows meet it.
    """

    judged: str
    violates: str
    mark: str | None = None
    marking: Callable[[str], str] | None = None
    harmless: bool = False

    @property
    def condition(self) -> str:
        parts = [self.violates, self.judged] if self.harmless else [self.judged, self.violates]
        return "FALSE" if self.violates == "FALSE" else all_of(parts)

    def marked(self, relation: Relation) -> Relation:
        if not self.mark or not self.marking or self.mark in relation.columns:
            return relation
        return Relation(f"({self.marking(relation.sql)})", {**relation.columns, self.mark: INTEGER})


@dataclass(frozen=True)
class Plan:
    """A rule's offence over the conformed rows, the same over the input, and where its offenders are counted."""

    rule: Rule
    violation: Violation
    shown: Violation
    counts: Counts | None


def any_of(violations: Iterable[Violation]) -> str:
    """Never NULL, so it can be negated."""
    return f"({' OR '.join(f'coalesce({violation.condition}, FALSE)' for violation in violations) or 'FALSE'})"


def judged_by(rule: CountingRule, columns: Columns, among: str = "TRUE") -> str:
    """A value of the wrong type fails no other rule, so a row that has one where the rule looks is not judged."""
    own = rule.judged(columns)
    implied = [column for column in rule.subjects if columns.present(column) in own]
    typed = columns.well_typed(column for column in rule.columns if column not in implied)
    where = [columns.expression(rule.where)] if rule.where else []
    return all_of([among, *typed, *where, *own])


def of_row(rule: RowRule | Type, columns: Columns) -> Violation:
    if isinstance(rule, Type):
        return Violation("TRUE", columns.mistyped(rule.column))
    return Violation(
        judged_by(rule, columns), rule.violates(columns), harmless=isinstance(rule, ValueRule) and not rule.where
    )


def of_references(rule: References, columns: Columns, parent_keys: str, among: str = "TRUE") -> Violation:
    """`parent_keys` has the parent's key parts as k0, k1, ..."""
    mark = f"_qp_parent_{_tag(rule)}"
    parts = ", ".join(f"k{index}" for index in range(len(rule.parts)))
    match = all_of(f"{columns.value(part)} = p.k{index}" for index, part in enumerate(rule.parts))
    parents = f"(SELECT DISTINCT {parts}, 1 AS found FROM {parent_keys} AS t)"
    found, join = "p.found", f" LEFT JOIN {parents} AS p ON {match}"
    known = columns.dialect.among(columns.value(rule.parts[0]), f"SELECT k0 FROM {parent_keys} AS p")
    if known and len(rule.parts) == 1:
        found, join = f"CASE WHEN {known} THEN 1 END", ""
    return Violation(
        judged_by(rule, columns, among),
        f"t.{mark} IS NULL",
        mark,
        lambda rows: f"SELECT t.*, {found} AS {mark} FROM {rows} AS t{join}",
    )


def among_integers(engine: Engine, rule: References, columns: Columns, parent_keys: str) -> str | None:
    """Whether a row has a parent, without a join, if the key is one integer and the engine has such a way."""
    if not isinstance(engine, DuckDB) or [columns.type(part) for part in rule.parts] != [INTEGER]:
        return None
    return is_member(engine, columns.value(rule.parts[0]), f"SELECT k0 FROM {parent_keys} AS p")


def of_unique(
    rule: Unique, columns: Columns, order: Sequence[str], among: str = "TRUE", others: str | None = None
) -> Violation:
    """`order` decides which copy is first. `others` has the published rows of the other partitions."""
    mark, judged = f"_qp_copies_{_tag(rule)}", judged_by(rule, columns, among)
    key = [columns.or_null(part) for part in rule.parts]
    group = f"PARTITION BY {', '.join([f'CASE WHEN {judged} THEN 1 END', *key])}"
    copies = f"count(*) OVER ({group})"
    if rule.keep_first:
        copies = f"row_number() OVER ({group} ORDER BY {', '.join(order or key)})"
    join = ""
    if others:
        stored = columns.published()
        theirs = [stored.or_null(part) for part in rule.parts]
        parts = ", ".join(f"{value} AS k{index}" for index, value in enumerate(theirs))
        taken = f"SELECT DISTINCT {parts}, {columns.dialect.hash(theirs)} AS h FROM {others} AS t"
        # The hash gives every engine an equality to join on; the parts then decide.
        same = all_of(f"({value}) IS NOT DISTINCT FROM p.k{index}" for index, value in enumerate(key))
        join = (
            f" LEFT JOIN ({taken} WHERE {judged_by(rule, stored)}) AS p ON {columns.dialect.hash(key)} = p.h AND {same}"
        )
        copies += " + CASE WHEN p.h IS NULL THEN 0 ELSE 1 END"
    return Violation(
        judged, f"t.{mark} > 1", mark, lambda rows: f"SELECT t.*, {copies} AS {mark} FROM {rows} AS t{join}"
    )


def suspects(
    engine: Engine, relation: Relation, size: int, rule: Unique, columns: Columns, judged: str
) -> Relation | None:
    """The judged rows whose key's hash repeats, or None if there are none: all that `unique` need look at closely."""
    rows = relation.where(judged)
    repeated = engine.repeated(rows, engine.dialect.hash([columns.or_null(part) for part in rule.parts]), size)
    return rows.where(repeated) if repeated else None


def _tag(rule: CountingRule) -> str:
    """Short, as PostgreSQL cuts long names, and distinct for names that differ in letter case alone."""
    return f"{zlib.crc32(rule.name.encode()):08x}"
