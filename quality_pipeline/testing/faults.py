"""The faults that a drill injects, each with the contract lines that might catch it.

A fault is as small as it can be: one row. Where such rows are usual already, or tolerated, it is a surge of them.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from quality_pipeline.audit.conform import is_present
from quality_pipeline.contracts.declaration import as_text
from quality_pipeline.contracts.key_rules import KeyRule, References
from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.row_rules import Bound
from quality_pipeline.contracts.types import INTEGER, NUMBERS, STRING, ColumnType, parse_number
from quality_pipeline.contracts.yaml_text import inline
from quality_pipeline.discovery.meanings import is_signed, natural_range
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.request import Request
from quality_pipeline.names import NameSet, folded
from quality_pipeline.results import MASK
from quality_pipeline.sources.rows import ROW

# A text column with more distinct values than this is not taken for a set of categories.
MAX_CATEGORIES = 30
# A column with a greater share of negative numbers is meant to have them. No greater tolerance is offered.
MAX_NEGATIVE, MAX_TOLERATED = 0.1, 0.5
_IDENTIFIER = re.compile(r"(?i:(^|[_ ])(id|key))$|[a-z](Id|ID|Key)$")


@dataclass(frozen=True)
class Fault:
    """One injected fault. `rows` are the table's with the fault in them. `fixes` are worth trying, best first."""

    kind: str
    column: str | None
    rows: Relation
    fixes: Sequence[Fix] = ()


def faults_of(request: Request, reader: Reader, rows: Relation) -> list[Fault]:
    """`rows` are the clean ones, at least one, numbered in `ROW` from 1."""
    columns = [_Column(request, reader, rows, name) for name in rows.columns if name != ROW]
    empty = Fault("empty", None, rows.where("FALSE"), [Fix(None, "rows", {"min": 1})])
    return [_duplicate(reader, rows, columns), empty, *(fault for column in columns for fault in column.faults())]


def _duplicate(reader: Reader, rows: Relation, columns: list[_Column]) -> Fault:
    engine, total, names = reader.local, columns[0].total, [column.name for column in columns]

    def is_key(parts: list[str]) -> bool:
        return engine.count(Relation(f"(SELECT DISTINCT {engine.names(parts)} FROM {rows.sql})", {})) == total

    if keyed := is_key(names):
        likely = [column for column in columns if column.is_identifier or column is columns[0]]
        fixes = [Fix(column.name, "unique", True) for column in likely if column.distinct == total]
        leading = (names[:count] for count in range(2, len(names) + 1))
        fixes += [Fix(None, "unique", parts) for parts in [next(filter(is_key, leading), names)]]
    else:
        fixes = [Fix(None, "rows", {"max": total * 3 // 2})]
    copies = f"SELECT * REPLACE ({ROW} + {total} AS {ROW}) FROM {rows.sql}" + (f" WHERE {ROW} = 1" if keyed else "")
    return Fault("duplicate", None, Relation(f"(FROM {rows.sql} UNION ALL {copies})", rows.columns), fixes)


class _Column:
    """A column of the clean rows, and the faults that it can have."""

    def __init__(self, request: Request, reader: Reader, rows: Relation, name: str) -> None:
        self.request, self.reader, self.rows, self.name = request, reader, rows, name
        self.type, self.sql = rows.columns[name], DUCKDB.name(name)
        self.present = is_present(DUCKDB, self.sql, self.type)
        self.rules = [rule for rule in request.table.contract.rules if name in NameSet(rule.subjects)]
        keyed = self.type == INTEGER and any(isinstance(rule, References) for rule in self.rules)
        self.is_identifier = keyed or bool(_IDENTIFIER.search(name))
        self.total = reader.local.count(rows)
        self.count, self.distinct, self.first = self._measure("count(*)", f"count(DISTINCT {self.sql})", f"min({ROW})")

    def faults(self) -> Iterator[Fault]:
        if self.count:
            yield self._missing()
            yield from self._of_numbers() if self.type.kind in NUMBERS else ()
            yield from self._unknown_value()
            yield from self._orphan()
        declared = [Fix(self.name, "type", str(self.type)), Fix(self.name, "required", True)]
        if self.count:
            # The one word keeps the fault a fault for a contract that parses text.
            text = f"CASE WHEN {ROW} = {self.first} THEN 'text' ELSE {DUCKDB.cast(self.sql, STRING)} END"
            value, kind = (ROW, INTEGER) if self.type == STRING else (text, STRING)
            yield self._changed("retyped", "TRUE", value, declared, kind)
        others = {name: kind for name, kind in self.rows.columns.items() if name != self.name}
        yield Fault("dropped_column", self.name, self.reader.local.pick(self.rows, others), declared)

    def _missing(self) -> Fault:
        gaps = self.total - self.count
        if not gaps and not self._tolerant("required"):
            return self._changed("missing", f"{ROW} = {self.first}", "NULL", [Fix(self.name, "required", True)])
        some = Fix(None, "metric", f"count({self.sql})", beside={"min": 1})
        return self._changed("missing", "TRUE", "NULL", [*self._tolerating("required", {}, gaps, self.total), some])

    def _of_numbers(self) -> Iterator[Fault]:
        finite = f"FILTER (isfinite({self.sql}))"
        ends = (f"{end} {finite}" for end in (f"min({self.sql})", f"max({self.sql})", f"arg_max({ROW}, {self.sql})"))
        low, high, top, negatives = self._measure(*ends, f"count_if({self.sql} < 0)")
        if high is None or high <= 0:
            return
        if not self._is_signed(negatives):
            yield self._negative(top, negatives)
        wide = self.type if self.type.kind == "float" else ColumnType("decimal", 38, self.type.scale)
        if not self.is_identifier and high < 10 ** (35 - self.type.scale):
            # Declared too narrow for it, the column would hold the value in a wider type.
            fits = high * 100 < (2**63 if self.type == INTEGER else 10 ** (self.type.precision - self.type.scale))
            power = Decimal(10) ** math.floor(math.log10(2 * high))
            ceiling = next(power * step for step in (1, 2, 5, 10) if power * step >= 2 * high)
            natural = natural_range(self.name, low, high)
            fixes = [Fix(self.name, "max", natural[1])] if natural else []
            fixes += [Fix(self.name, "max", f"{ceiling:f}", reveals=True)]
            shifted = f"{DUCKDB.cast(self.sql, wide)} * 100"
            yield self._changed("decimal_shift", f"{ROW} = {top}", shifted, fixes, self.type if fits else wide)

    def _negative(self, top: int, negatives: int) -> Fault:
        if not negatives and not self._tolerant("min", "above"):
            return self._changed("negative", f"{ROW} = {top}", f"-{self.sql}", [Fix(self.name, "min", 0)])
        fixes = self._tolerating("min", {"value": 0}, negatives, self.count)
        return self._changed("negative", f"{self.sql} > 0", f"-{self.sql}", fixes)

    def _is_signed(self, negatives: int) -> bool:
        """Whether a negative value is no fault: by the contract's lower bounds, or else by the name and values."""
        floors = [rule.bound for rule in self.rules if isinstance(rule, Bound) and rule.key in ("min", "above")]
        if floors:
            return all(parse_number(floor) < 0 for floor in floors)
        return is_signed(self.name) or negatives > self.count * MAX_NEGATIVE

    def _unknown_value(self) -> Iterator[Fault]:
        few = self.distinct <= MAX_CATEGORIES and self.distinct < self.count and not self.is_identifier
        listed = any(rule.key == "allowed" for rule in self.rules)
        if (listed or (few and self.type == STRING)) and (value := self._novel([])):
            known = sorted(self._measure(f"list(DISTINCT {self.sql})")[0]) if few else []
            fixes = [Fix(self.name, "allowed", known, reveals=True)] if known else []
            yield self._changed("unknown_value", f"{ROW} = {self.first}", value, fixes)

    def _orphan(self) -> Iterator[Fault]:
        declared = [
            (rule.table, rule.to[[*map(folded, rule.parts)].index(folded(self.name))])
            for rule in self.rules
            if isinstance(rule, References) and self.name in NameSet(rule.parts)
        ]
        parents = {key: rows for key in declared or self._likely_parents() if (rows := self._keys_of(*key))}
        if not declared:
            parents = {key: rows for key, rows in parents.items() if self._lies_in(rows)}
        if (declared or parents) and (value := self._novel(list(parents.values()))):
            fixes = [Fix(self.name, "references", f"{table}.{column}") for table, column in parents]
            yield self._changed("orphan", f"{ROW} = {self.first}", value, fixes)

    def _likely_parents(self) -> Iterator[tuple[str, str]]:
        """Tables that do not descend from this one, and that have this column as their key."""
        below = {self.request.table.name}
        own_key = any(isinstance(rule, KeyRule) and len(rule.parts) == 1 for rule in self.rules)
        stem = _IDENTIFIER.sub(lambda end: end[0][0] if end[3] else "", self.name).lower()
        for table in self.request.project.tables.values() if self.is_identifier and not own_key else ():
            if table.name in below or below.intersection(table.dependencies):
                below.add(table.name)
                continue
            keys = [folded(rule.column) for rule in table.contract.rules if rule.key == "unique" and rule.column]
            if folded(self.name) in keys:
                yield table.name, self.name
            elif folded(table.name) in (stem, f"{stem}s", f"{stem}es"):
                yield from ((table.name, self.name), (table.name, "id"))

    def _keys_of(self, name: str, column: str) -> Relation | None:
        table = self.request.project.table(name)
        rows = self.reader.rows(TableInput(table)) if self.reader.exists(table.name) else None
        if not rows or not (own := rows.find(column)) or rows.columns[own].kind != self.type.kind:
            return None
        return self.reader.local.select(rows.sql, {"k": (DUCKDB.name(own), rows.columns[own])})

    def _lies_in(self, keys: Relation) -> bool:
        found = self._measure(f"count_if({self.sql} IN (SELECT k FROM {keys.sql}))")[0]
        return bool(found == self.count)

    def _novel(self, parents: list[Relation]) -> str | None:
        """A value that neither the column nor its parents have, and that is like theirs in size."""
        own = f"SELECT {self.sql} AS k FROM {self.rows.sql} WHERE {self.present}"
        seen = " UNION ALL ".join([own, *(f"SELECT k FROM {keys.sql}" for keys in parents)])
        listed = [value for rule in self.rules for value in getattr(rule, "values", ())]
        if self.type == STRING:
            length = self._measure(f"max(length({self.sql}))")[0]
            options = [DUCKDB.text(mark * length) for mark in "Zz9?~" if mark * length not in listed]
        elif self.type.kind in (*NUMBERS, "date"):
            options = [
                f"(SELECT try(max_k + {step}) FROM (SELECT max(k) AS max_k FROM ({seen})))" for step in (1, 1000)
            ]
        else:
            return None
        for option in options:
            query = (
                f"SELECT CAST(v AS VARCHAR) FROM (SELECT {option} AS v) WHERE NOT EXISTS (FROM ({seen}) WHERE k = v)"
            )
            for (value,) in self.reader.local.fetch(query):
                if value is not None and value not in listed:
                    return DUCKDB.try_cast(DUCKDB.text(value), self.type)
        return None

    def _tolerant(self, *keys: str) -> bool:
        return any(rule.key in keys and rule.tolerance for rule in self.rules)

    def _tolerating(self, key: str, value: dict[str, Any], usual: int, total: int) -> list[Fix]:
        """The rule with room for twice the usual share of failing rows. One that most rows break is no rule."""
        if usual > total * MAX_TOLERATED:
            return []
        share = math.ceil(100 * min(2 * usual / total, MAX_TOLERATED))
        option = value | {"tolerance": f"{max(share, 1)}%"}
        # A contract that quarantines by default takes a tolerance only on a rule that does not.
        return [Fix(self.name, key, option | more) for more in ({}, {"on_failure": "block"})]

    def _measure(self, *aggregates: str) -> tuple[Any, ...]:
        return self.reader.local.fetch(f"SELECT {', '.join(aggregates)} FROM {self.rows.sql} WHERE {self.present}")[0]

    def _changed(
        self, fault: str, where: str, value: str, fixes: Sequence[Fix], kind: ColumnType | None = None
    ) -> Fault:
        kind = kind or self.type
        changed = f"CASE WHEN {where} THEN {DUCKDB.cast(value, kind)} ELSE {DUCKDB.cast(self.sql, kind)} END"
        outputs = {name: (DUCKDB.name(name), own) for name, own in self.rows.columns.items()}
        return Fault(
            fault, self.name, self.reader.local.select(self.rows.sql, outputs | {self.name: (changed, kind)}), fixes
        )


@dataclass(frozen=True)
class Fix:
    """A proposed rule of `column` or, without one, of `checks`. `reveals`: its value is taken from the column's."""

    column: str | None
    key: str
    value: Any
    reveals: bool = False
    beside: Mapping[str, Any] = field(default_factory=dict)

    def applied_to(self, contract: Contract) -> Contract:
        """Raises ContractError if the rule does not fit."""
        if self.column is None:
            check = {self.key: self.value, **self.beside}
            return contract.replacing(checks=[*(contract.declaration.get("checks") or ()), check])
        columns = contract.declaration.get("columns") or {}
        return contract.replacing(
            columns=columns | {self.column: (columns.get(self.column) or {}) | {self.key: self.value}}
        )

    def line(self, *, sensitive: bool) -> str:
        if self.beside:
            return f"- {inline(as_text({self.key: self.value, **self.beside}))}"
        value = inline(as_text(MASK if sensitive and self.reveals else self.value))
        return f"- {self.key}: {value}" if self.column is None else f"{inline(self.column)}: {{{self.key}: {value}}}"
