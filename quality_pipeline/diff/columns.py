"""The columns of two relations, matched by name and brought to types in which their values can be compared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from quality_pipeline.audit.casts import cast, same_kind
from quality_pipeline.audit.samples import json_value
from quality_pipeline.contracts.types import FLOAT, NULL, NUMBERS, STRING, TEMPORAL, ColumnType
from quality_pipeline.diff.model import ColumnChange
from quality_pipeline.engines.dialect import Dialect
from quality_pipeline.names import NameMap

# Text that loses nothing as a number. `007` would.
_PLAIN_NUMBER = r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,18})?"
_ANY_PLAIN_NUMBER = ColumnType("decimal", 38, 18)


@dataclass(frozen=True)
class Operand:
    """A value that the two sides compare: its name in the diff's queries, its type, and its SQL on each side."""

    alias: str
    type: ColumnType
    old: str
    new: str


@dataclass(frozen=True)
class SharedColumn:
    """A column that both sides have. If it is retyped, a second operand has the text of what would not convert."""

    name: str
    operands: Sequence[Operand]

    def value(self, row: Mapping[str, Any]) -> Any:
        """Its JSON value, in a row of operands by their aliases."""
        return json_value(next((row[each.alias] for each in self.operands if row[each.alias] is not None), None))


def column_changes(old: Mapping[str, ColumnType], new: Mapping[str, ColumnType]) -> list[ColumnChange]:
    before, after = (NameMap({name: str(kind) for name, kind in side.items()}) for side in (old, new))
    changes = (
        ColumnChange(name, before.get(name), after.get(name)) for name in NameMap([*after.items(), *before.items()])
    )
    return [change for change in changes if change.old != change.new]


def shared_columns(
    dialect: Dialect, old: Mapping[str, ColumnType], new: Mapping[str, ColumnType]
) -> NameMap[SharedColumn]:
    """In the order and spelling of `new`. The SQL knows either side as `t`."""
    before, shared = NameMap(old), NameMap[SharedColumn]()
    for index, (name, kind) in enumerate(new.items()):
        if (spelling := before.spelling(name)) is None:
            continue
        sides = [(f"t.{dialect.name(spelling)}", before[name]), (f"t.{dialect.name(name)}", kind)]
        common = _common_type(before[name], kind)
        values = [_converted(dialect, value, found, common) for value, found in sides]
        operands = [Operand(f"c{index}", common, *values)]
        if before[name] != kind:
            lost = (
                f"CASE WHEN {converted} IS NULL THEN {dialect.cast(value, STRING)} END"
                for converted, (value, _) in zip(values, sides, strict=True)
            )
            operands.append(Operand(f"u{index}", STRING, *lost))
        shared[name] = SharedColumn(name, operands)
    return shared


def _common_type(old: ColumnType, new: ColumnType) -> ColumnType:
    if old.native or new.native:
        return STRING
    if NULL in (old, new):
        return next((kind for kind in (old, new) if kind != NULL), STRING)
    if old.kind in TEMPORAL and new.kind in TEMPORAL and old != new:
        return ColumnType(max(old.kind, new.kind, key=TEMPORAL.index))
    if same_kind(old, new):
        return new
    return next((kind for kind in (old, new) if kind.kind in NUMBERS and STRING in (old, new)), STRING)


def _converted(dialect: Dialect, value: str, found: ColumnType, wanted: ColumnType) -> str:
    """NULL where the value would lose something."""
    if found == NULL:
        return dialect.cast("NULL", wanted)
    if wanted == STRING:
        return value if found == STRING else dialect.exact_text(value, found)
    if found == STRING:
        found = FLOAT if wanted == FLOAT else _ANY_PLAIN_NUMBER
        value = dialect.cast(f"CASE WHEN {dialect.matches(value, _PLAIN_NUMBER)} THEN {value} END", found)
    return cast(dialect, value, found, wanted, zoned=True)
