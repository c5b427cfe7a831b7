"""Reading and writing a lake's Parquet files, with DuckDB."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from quality_pipeline.atomic import writing
from quality_pipeline.contracts.types import STRING, ColumnType
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Relation
from quality_pipeline.stores.lake.manifest import DataFile, FileSet
from quality_pipeline.stores.lake.storage import Storage
from quality_pipeline.stores.lake.table_format import Snapshot

if TYPE_CHECKING:
    import pyarrow as pa

# About a million rows: what a merge rewrites for one changed row.
ROW_GROUPS_PER_FILE = 8
_FILE = "_qp_data_file"
# What every reader of Parquet knows.
_CODECS = {"UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD"}
_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE", "RLE_DICTIONARY", "BIT_PACKED"}


class Found(NamedTuple):
    """A table under its own name. `own` is its files, unless someone else has written it since the toolkit did."""

    name: str
    own: FileSet | None
    snapshot: Snapshot | None


def read_files(engine: DuckDB, storage: Storage, table: FileSet) -> Relation:
    paths = [storage.local(key) for key in table.keys]
    stored = engine.relation(DUCKDB.parquet(paths)) if paths else Relation("(SELECT 1 WHERE FALSE)", {})
    return _typed(engine, stored, table.columns)


def files_with(engine: DuckDB, storage: Storage, table: FileSet, condition: str) -> list[DataFile]:
    """Those of the table's files that have a row which meets the condition."""
    if not (files := {storage.local(file.key): file for file in table.files if file.rows}):
        return []
    source = DUCKDB.parquet(list(files)).removesuffix(")") + f", filename = '{_FILE}')"
    rows = _typed(engine, engine.relation(source), {**table.columns, _FILE: STRING}).where(condition)
    names = {Path(path).name for (path,) in engine.fetch(f"SELECT DISTINCT {_FILE} FROM {rows.sql} AS t")}
    return [file for path, file in files.items() if path.name in names]


def write_files(
    engine: DuckDB, rows: Relation, staged: Path, field_ids: Mapping[str, Any], *, split: bool
) -> list[tuple[Path, DataFile]]:
    """The rows in one file or, if `split`, in several. Each file's key is yet to be given."""
    options = ["FORMAT parquet", "RETURN_STATS"]
    options += [f"FIELD_IDS {_struct(field_ids)}"] if field_ids else []
    options += [f"ROW_GROUPS_PER_FILE {ROW_GROUPS_PER_FILE}"] if split else []
    copy = f"COPY (SELECT * FROM {rows.sql} AS t) TO {DUCKDB.text(str(staged))} ({', '.join(options)})"
    written = [(Path(path), DataFile("", count, size)) for path, count, size, *_ in engine.fetch(copy)]
    return sorted(written, key=lambda each: (len(each[0].name), each[0].name))


def copy_file(engine: DuckDB, file: Path, schema: pa.Schema, staged: Path) -> list[tuple[Path, DataFile]]:
    """`write_files` for a file that has the rows already. Nothing, unless it is plain and has just these types."""
    import pyarrow.parquet as pq

    footer = pq.read_metadata(file)
    own, groups = footer.schema.to_arrow_schema(), map(footer.row_group, range(footer.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    if (
        (own.names, own.types) != (schema.names, schema.types)
        or any(field.metadata or field.type.num_fields for field in own)  # field IDs, or nested columns
        or not all(chunk.compression in _CODECS and _ENCODINGS.issuperset(chunk.encodings) for chunk in chunks)
    ):
        return []
    with writing(staged.parent):
        shutil.copyfile(file, staged)
    # The audit may have skipped pages, and a damaged one must fail here rather than at a reader.
    engine.execute(f"SELECT last(COLUMNS(*)) FROM {DUCKDB.parquet([staged])}")
    return [(staged, DataFile("", footer.num_rows, staged.stat().st_size))]


def _typed(engine: DuckDB, stored: Relation, columns: Mapping[str, ColumnType]) -> Relation:
    if list(stored.columns.items()) == list(columns.items()):
        return stored
    values = {name: DUCKDB.name(name) if stored.find(name) else "NULL" for name in columns}
    return engine.select(stored.sql, {name: (DUCKDB.cast(values[name], kind), kind) for name, kind in columns.items()})


def _struct(ids: Mapping[str, Any]) -> str:
    fields = (f"{DUCKDB.text(name)}: {own if isinstance(own, int) else _struct(own)}" for name, own in ids.items())
    return f"{{{', '.join(fields)}}}"
