"""A set of integers that lie close together, as one bit for each in a DuckDB variable.

Testing a bit is several times quicker than a join, and unlike one it keeps the order of the rows.
"""

from __future__ import annotations

import uuid

from quality_pipeline.engines.duckdb.engine import DuckDB

# DuckDB copies the bits for each vector of rows, so past this a join is quicker.
MAX_BITS = 1 << 24


def is_member(engine: DuckDB, value: str, numbers: str, within: str | None = None) -> str | None:
    """A condition, never NULL, that `value` is in the column of the query `numbers`; None if they lie far apart.

    `within` is a cheaper query whose range holds them. Both are run now, and never again.
    """
    ((low, high),) = engine.fetch(f"SELECT min(n), max(n) FROM ({within or numbers}) AS t (n)")
    if low is None or high - low >= MAX_BITS:
        return None
    name, first, last = f"_quality_bits_{uuid.uuid4().hex}", f"CAST('{low}' AS BIGINT)", f"CAST('{high}' AS BIGINT)"
    engine.execute(f"SET VARIABLE {name} = (SELECT bitstring_agg(n, {first}, {last}) FROM ({numbers}) AS t (n))")
    bit = f"get_bit(getvariable('{name}'), CAST({value} - {first} AS INTEGER))"
    return f"(CASE WHEN {value} BETWEEN {first} AND {last} THEN {bit} IS NOT DISTINCT FROM 1 ELSE FALSE END)"
