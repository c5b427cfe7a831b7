"""Arrow tables as DuckDB's relations, and the Arrow types whose values DuckDB takes just as they are."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

from quality_pipeline.contracts.types import BOOLEAN, DATE, FLOAT, INTEGER, STRING, TIMESTAMP
from quality_pipeline.engines.engine import Frame
from quality_pipeline.engines.threads import THREADS
from quality_pipeline.names import NameSet

if TYPE_CHECKING:
    from quality_pipeline.engines.duckdb.engine import DuckDB

# Small batches are what lets DuckDB scan one frame with several threads.
BATCH_ROWS, SMALLEST_BATCH = 122_880, 8_192

EXACT = {
    pa.int64(): INTEGER,
    pa.float64(): FLOAT,
    pa.bool_(): BOOLEAN,
    pa.string(): STRING,
    pa.large_string(): STRING,
    pa.date32(): DATE,
    pa.timestamp("us"): TIMESTAMP,
}
_WIDENED = {
    **dict.fromkeys((pa.int8(), pa.int16(), pa.int32(), pa.uint8(), pa.uint16(), pa.uint32()), INTEGER),
    **dict.fromkeys((pa.timestamp("s"), pa.timestamp("ms")), TIMESTAMP),
}
PLAIN = EXACT | _WIDENED


def is_plain(kind: pa.DataType) -> bool:
    """Whether a column of this type has the same values in Arrow as in DuckDB."""
    return not isinstance(kind, pa.BaseExtensionType) and kind.num_fields == 0 and kind in PLAIN


def register_frame(engine: DuckDB, table: pa.Table) -> Frame:
    """The table as a relation. DuckDB is asked for its types only if some are not plain."""
    table = _in_batches(table, BATCH_ROWS)
    share = max(len(table) // (4 * THREADS), SMALLEST_BATCH)
    name, dialect = (
        engine.register(_in_batches(table, share) if share < min(len(table), BATCH_ROWS) else table),
        engine.dialect,
    )
    names, types = table.column_names, table.schema.types
    if not all(map(is_plain, types)) or len(NameSet(names)) < len(names):
        relation = engine.relation(name)
        return Frame(relation.sql, relation.columns, table)
    columns = {column: PLAIN[kind] for column, kind in zip(names, types, strict=True)}
    if narrow := {column for column, kind in zip(names, types, strict=True) if kind in _WIDENED}:
        values = {
            column: (dialect.cast(dialect.name(column), kind) if column in narrow else dialect.name(column), kind)
            for column, kind in columns.items()
        }
        name = engine.select(name, values).sql
    return Frame(name, columns, table)


def _in_batches(table: pa.Table, rows: int) -> pa.Table:
    return pa.Table.from_batches([batch for batch in table.to_batches(rows) if len(batch)], table.schema)
