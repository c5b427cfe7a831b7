"""A typed value as another type of the same kind. Each cast gives NULL where it would lose something."""

from __future__ import annotations

from quality_pipeline.contracts.types import DATE, FLOAT, INTEGER, NUMBERS, TEMPORAL, TIME, TIMESTAMP, ColumnType
from quality_pipeline.engines.dialect import Dialect

_HOUR = "INTERVAL '1' HOUR"
# As Polars keeps every time of day.
TIME_NS = ColumnType("other", native="TIME_NS")


def same_kind(one: ColumnType, other: ColumnType) -> bool:
    if (one, other) == (TIME_NS, TIME):
        return True
    return one == other or any(one.kind in family and other.kind in family for family in (NUMBERS, TEMPORAL))


def cast(dialect: Dialect, value: str, found: ColumnType, wanted: ColumnType, *, zoned: bool, cut: bool = False) -> str:
    """The SQL of a lossless cast. Only with `cut` may a time lose its nanoseconds.

    `zoned`: the contract names a timezone, in which a time without an offset can be placed.
    """
    if found == wanted:
        return value
    if wanted.kind in NUMBERS:
        return _number(dialect, value, found, wanted)
    if found == TIME_NS:
        micro = dialect.cast(value, TIME)
        return f"CASE WHEN {dialect.cast(micro, TIME_NS)} = {value} THEN {micro} END"
    if found.precision:  # nanoseconds
        found, beyond = ColumnType(found.kind), f"(epoch_ns({value}) % 1000 + 1000) % 1000"
        make = "make_timestamp" if found == TIMESTAMP else "make_timestamptz"
        micro = f"{make}((epoch_ns({value}) - {beyond}) // 1000)" if cut else dialect.cast(value, found)
        return cast(dialect, micro if cut else f"CASE WHEN {beyond} = 0 THEN {micro} END", found, wanted, zoned=zoned)
    if found.kind == "timestamptz" or (wanted.kind == "timestamptz" and not zoned):
        return dialect.cast("NULL", wanted)
    if wanted == DATE:
        day = dialect.cast(value, DATE)
        return f"CASE WHEN {dialect.cast(day, TIMESTAMP)} = {value} THEN {day} END"
    if wanted.kind == "timestamptz" and found == TIMESTAMP:
        # When the clocks change, an hour of local times is skipped, or occurs twice.
        instant = dialect.cast(value, wanted)
        same, before, after = (dialect.cast(instant + shift, TIMESTAMP) for shift in ("", f" - {_HOUR}", f" + {_HOUR}"))
        return f"CASE WHEN {same} = {value} AND {before} <> {value} AND {after} <> {value} THEN {instant} END"
    return dialect.cast(value, wanted)


def _number(dialect: Dialect, value: str, found: ColumnType, wanted: ColumnType) -> str:
    if wanted == FLOAT:
        result = dialect.cast(value, FLOAT)
        exact = f"{dialect.try_cast(result, INTEGER)} = {value}"
        return f"CASE WHEN {exact} THEN {result} END" if found == INTEGER else result
    result = dialect.try_cast(value, wanted)
    if wanted == INTEGER:
        return f"CASE WHEN {value} = floor({value}) THEN {result} END"
    if found != FLOAT:
        return f"CASE WHEN {value} = round({value}, {wanted.scale}) THEN {result} END"
    # Binary noise: from the thirteenth digit on, or left by a subtraction, but never a hundredth of the last decimal.
    step = 10.0**-wanted.scale
    relative, floor, ceiling, spacing = (dialect.literal(limit) for limit in (1e-12, step * 1e-8, step * 0.01, 4e-16))
    size = f"greatest(abs({value}), {dialect.literal(1e-200)})"  # PostgreSQL raises if a product underflows
    noise = f"greatest(least(greatest({size} * {relative}, {floor}), {ceiling}), {size} * {spacing})"
    return f"CASE WHEN abs({dialect.cast(result, FLOAT)} - {value}) <= {noise} THEN {result} END"
