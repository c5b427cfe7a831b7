"""Sets of integers, and of rows, as bit strings in variables: quicker than a join, and the rows keep their order."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from quality_pipeline.engines.dialect import DUCKDB

if TYPE_CHECKING:
    from quality_pipeline.engines.duckdb.engine import DuckDB


def of_integers(engine: DuckDB, name: str, value: str, numbers: str) -> str | None:
    """One bit string over the whole range of `numbers`, as values come in any order."""
    ((low, high),) = engine.fetch(f"SELECT min(n), max(n) FROM ({numbers}) AS t (n)")
    if low is None or high - low >= engine.thresholds.bit_set_range:
        return None
    first, last = f"CAST('{low}' AS BIGINT)", f"CAST('{high}' AS BIGINT)"
    engine.execute(f"SET VARIABLE {name} = (SELECT bitstring_agg(n, {first}, {last}) FROM ({numbers}) AS t (n))")
    return f"(CASE WHEN {value} BETWEEN {first} AND {last} THEN {_bit(name, f'{value} - {first}')} ELSE FALSE END)"


def of_rows(engine: DuckDB, name: str, locators: Sequence[str], chosen: str, everywhere: str) -> str | None:
    """A bit string for each stretch of a file that has a chosen row. A scan meets them one after another."""
    *files, number = (f"t.{locator}" for locator in locators)
    ((low, high, rows),) = engine.fetch(f"SELECT min({number}), max({number}), count(*) FROM {everywhere} AS t")
    if low is None:
        return None
    width, place = min(high - low + 1, engine.thresholds.bit_set_rows), f"({number} - CAST('{low}' AS BIGINT))"
    keys, offset = [*files, f"({place} // {width})"], f"{place} % {width}"
    listed = ", ".join(keys)
    stretches = engine.fetch(
        f"CREATE TEMP TABLE {name} AS SELECT row_number() OVER (ORDER BY {listed}) AS n, "
        f"{', '.join(f'{key} AS k{index}' for index, key in enumerate(keys))}, "
        f"bitstring_agg({offset}, 0, {width - 1}) AS bits FROM {chosen} AS t GROUP BY {listed};"
        f"SELECT * EXCLUDE (bits) FROM {name} ORDER BY n"
    )
    pays = len(stretches) * engine.thresholds.remembered_rows < rows
    usable = pays and len(stretches) <= engine.thresholds.most_bit_sets and not any(None in each for each in stretches)
    kept = [f"SET VARIABLE {name}_{n} = (SELECT bits FROM {name} WHERE n = {n});" for n, *_ in stretches if usable]
    engine.execute(f"{''.join(kept)}DROP TABLE {name}")
    return _search(keys, [(values, _bit(f"{name}_{n}", offset)) for n, *values in stretches]) if usable else None


def _bit(variable: str, offset: str) -> str:
    return f"get_bit(getvariable('{variable}'), CAST({offset} AS INTEGER)) IS NOT DISTINCT FROM 1"


def _search(keys: Sequence[str], branches: Sequence[tuple[Sequence[Any], str]]) -> str:
    """A binary search for the branch that has a row's `keys`, among sorted ones. False if there is none."""
    if not keys or not branches:
        return branches[0][1] if branches else "FALSE"
    groups = [(value, list(group)) for value, group in groupby(branches, lambda branch: branch[0][0])]
    if len(groups) == 1:
        rest = _search(keys[1:], [(values[1:], condition) for values, condition in branches])
        return f"(CASE WHEN {keys[0]} = {DUCKDB.literal(groups[0][0])} THEN {rest} ELSE FALSE END)"
    middle = len(groups) // 2
    before = sum(len(group) for _, group in groups[:middle])
    lower, upper = _search(keys, branches[:before]), _search(keys, branches[before:])
    return f"(CASE WHEN {keys[0]} < {DUCKDB.literal(groups[middle][0])} THEN {lower} ELSE {upper} END)"
