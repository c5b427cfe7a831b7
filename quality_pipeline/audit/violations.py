"""Each counting rule as SQL that tells its failing rows."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from quality_pipeline.audit.scope import Columns, all_of
from quality_pipeline.contracts.key_rules import References, Unique
from quality_pipeline.contracts.row_rules import (
    BOUNDS,
    Allowed,
    Bound,
    CountingRule,
    Forbidden,
    Length,
    Pattern,
    RowRule,
    Type,
    ValueRule,
)
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.types import INTEGER
from quality_pipeline.contracts.writing import Identified, NoTies
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.scanner import ValueTest


@dataclass(frozen=True)
class Violation:
    """The SQL conditions under which a row of `t` is `judged` by a rule, and `violates` it.

    mark:     for a rule that compares rows, the column that a join or window adds. `marking` gives that query.
    harmless: `violates` can be evaluated on any row, and so goes first, as few rows meet it.
    screen:   gives a cheap aggregate that is true if any row meets the `condition`.
    test:     what the `condition` means, if it is that simple.
    """

    judged: str
    violates: str
    mark: str | None = None
    marking: Callable[[str], str] | None = None
    harmless: bool = False
    screen: Callable[[], str] | None = None
    test: ValueTest | None = None

    @cached_property
    def condition(self) -> str:
        parts = [self.violates, self.judged] if self.harmless else [self.judged, self.violates]
        return "FALSE" if self.violates == "FALSE" else all_of(parts)


@dataclass(frozen=True)
class Plan:
    """How one rule's failing rows are found.

    violation: what they meet among the conformed rows.
    show:      gives the same over `origin`, the input as a user can reach it.
    marked:    for a violation with a mark, the marked rows that hold all failing ones.
    """

    rule: Rule
    violation: Violation
    show: Callable[[], Violation]
    origin: Relation
    marked: Relation | None = None

    @cached_property
    def shown(self) -> Violation:
        return self.show()

    @property
    def query(self) -> str:
        """SQL with which a user can list the failing rows."""
        return f"SELECT * FROM {marked(self.origin, [self.shown]).sql} AS t WHERE {self.shown.condition}"


def marked(rows: Relation, violations: Iterable[Violation]) -> Relation:
    """The rows with the marks that the violations read."""
    for each in violations:
        if each.mark and each.marking and each.mark not in rows.columns:
            rows = Relation(f"({each.marking(rows.sql)})", {**rows.columns, each.mark: INTEGER})
    return rows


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
    judged, violates = judged_by(rule, columns), rule.violates(columns)
    if not isinstance(rule, ValueRule) or rule.where:
        return Violation(judged, violates)
    screen = partial(rule.violated_by_extreme, columns) if isinstance(rule, Bound) else None
    return Violation(judged, violates, harmless=True, screen=screen, test=_as_test(rule, columns))


def _as_test(rule: ValueRule, columns: Columns) -> ValueTest | None:
    binding = columns.binding(rule.column)
    if binding.can_fail or binding.type.kind not in rule.fits:
        return None
    if isinstance(rule, Bound):
        return ValueTest(binding.name, BOUNDS[rule.key][0], [rule.value(columns, rule.relative or rule.bound)])
    if isinstance(rule, Length):
        return ValueTest(binding.name, "shorter" if rule.key == "min_length" else "longer", [rule.length])
    if isinstance(rule, Allowed):
        listed = [rule.value(columns, text) for text in rule.values]
        return ValueTest(binding.name, "in" if isinstance(rule, Forbidden) else "not in", listed)
    return ValueTest(binding.name, "unlike", [rule.pattern]) if isinstance(rule, Pattern) else None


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


def of_unique(
    rule: Unique, columns: Columns, order: Sequence[str], among: str = "TRUE", others: str | None = None
) -> Violation:
    """`order` decides which copy is first. `others` has the published rows of the other partitions."""
    mark, judged = f"_qp_copies_{_tag(rule)}", judged_by(rule, columns, among)
    key = rule.key_values(columns)
    group = f"PARTITION BY {', '.join([f'CASE WHEN {judged} THEN 1 END', *key])}"
    copies = f"count(*) OVER ({group})"
    if rule.keep_first:
        copies = f"row_number() OVER ({group} ORDER BY {', '.join(order or key)})"
    join = ""
    if others:
        stored = columns.published()
        theirs = rule.key_values(stored)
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


def of_identified(rule: Identified, columns: Columns, among: str = "TRUE") -> Violation:
    judged = all_of([among, *columns.well_typed(rule.parts)])
    return Violation(judged, f"({' OR '.join(map(columns.missing, rule.parts))})")


def of_ties(
    rule: NoTies, columns: Columns, file: str | None = None, among: str = "TRUE", others: Relation | None = None
) -> Violation:
    """`file` tells a row's file. `others` are published rows, which are compared in the columns that they have."""
    mark, judged, dialect = f"_qp_tie_{_tag(rule)}", judged_by(rule, columns, among), columns.dialect

    def hashed(scope: Columns, names: Iterable[str]) -> str:
        return dialect.hash([dialect.exact_text(scope.value(name), scope.type(name)) for name in names])

    key, row = [columns.value(part) for part in rule.parts], hashed(columns, columns.usable)
    group = f"OVER (PARTITION BY {', '.join([f'CASE WHEN {judged} THEN 1 END', *key, *filter(None, [file])])})"
    differs, join = f"min({row}) {group} <> max({row}) {group}", ""
    if others:
        stored = columns.published()
        parts = ", ".join(f"{stored.value(part)} AS k{index}" for index, part in enumerate(rule.parts))
        theirs = f"SELECT {parts}, min({hashed(stored, others.columns)}) AS h FROM {others.sql} AS t"
        same = all_of(f"{value} = p.k{index}" for index, value in enumerate(key))
        join = f" LEFT JOIN ({theirs} GROUP BY {', '.join(map(stored.value, rule.parts))}) AS p ON {same}"
        differs += f" OR p.h <> {hashed(columns, others.columns)}"
    marking = f"SELECT t.*, CASE WHEN {differs} THEN 1 ELSE 0 END AS {mark} FROM"
    return Violation(judged, f"t.{mark} = 1", mark, lambda rows: f"{marking} {rows} AS t{join}")


def _tag(rule: CountingRule) -> str:
    """Short, as PostgreSQL cuts long names, and distinct for names that differ in letter case alone."""
    return f"{zlib.crc32(rule.name.encode()):08x}"
