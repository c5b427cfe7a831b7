"""Parquet files, scanned by DuckDB where they are."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.types import INTEGER, STRING, ColumnType
from quality_pipeline.engines.dialect import DUCKDB, PARQUET_OPTIONS
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.scanner import ParquetFile
from quality_pipeline.engines.engine import Engine, ParquetFiles, Relation
from quality_pipeline.errors import QueryError, SourceError
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.sources.delta import delta_roots, snapshot
from quality_pipeline.sources.header import HeaderSearch, check_names, shared_columns
from quality_pipeline.sources.parquet_types import common_type
from quality_pipeline.sources.paths import PathColumns, file_list, hive_columns
from quality_pipeline.sources.places import File, on_disk, real
from quality_pipeline.sources.rows import FILE, ROW, Rows

MAX_CACHED_FOOTERS = 100
_SHAPE = "name, num_children, precision, scale, type, repetition_type, converted_type, logical_type"


@dataclass(frozen=True)
class _Schema:
    """A file's fields, as its footer lists them. `wide` are the columns of decimals that DuckDB would make floats."""

    fields: tuple[tuple[object, ...], ...]
    names: NameSet
    wide: tuple[str, ...]

    @property
    def is_read_alone(self) -> bool:
        """Whether such files cannot share a scan, as their columns hide DuckDB's own or need Arrow."""
        return bool(self.wide) or "file_row_number" in self.names or "file_index" in self.names


def read(engine: DuckDB, files: Mapping[str, File], contract: Contract) -> Rows:
    """Rows are numbered from 0 in each file, as in a frame that is read from it."""
    if len(files) <= MAX_CACHED_FOOTERS:  # an audit scans them many times
        engine.remember_footers()
    search, (values, types) = HeaderSearch(contract), _path_columns(engine, files, contract)
    # DuckDB casts every file of a scan to the first one's types, so only files of one schema share a scan.
    groups: dict[tuple[_Schema, tuple[str, ...], File | None], dict[str, File]] = {}
    for label, path in files.items():
        schema = _schema(engine, path, search)
        added = tuple(name for name in values[path] if name not in schema.names)
        groups.setdefault((schema, added, path if schema.is_read_alone else None), {})[label] = path
    scans: dict[File, Relation] = {}
    for (schema, added, _), group in groups.items():
        constants = {name: ([values[path][name] for path in group.values()], types.get(name, STRING)) for name in added}
        scans[next(iter(group.values()))] = _scan(engine, group, schema, constants, len(files) > 1)
    text = NameSet(name for schema, added, _ in groups for name in (*schema.wide, *NameSet(added) - types.keys()))
    own = {path: [name for name in scan.columns if name not in (FILE, ROW)] for path, scan in scans.items()}
    columns: dict[str, ColumnType] = {}
    for name in shared_columns(own, contract):
        columns[name], empty = common_type(engine, name, scans)
        for path in empty:
            kept = {other: kind for other, kind in scans[path].columns.items() if other != scans[path].find(name)}
            scans[path] = replace(scans[path], columns=kept)
    columns |= {FILE: STRING, ROW: INTEGER} if len(files) > 1 else {ROW: INTEGER}
    union = " UNION ALL ".join(
        scan.sql if list(scan.columns.items()) == list(columns.items()) else _as(engine, scan, columns)
        for scan in scans.values()
    )
    by_name = ", union_by_name = true" if len(groups) > 1 else ""
    as_stored = not any(schema.wide or added for schema, added, _ in groups)
    origin = f"read_parquet({file_list(files.values())}, {PARQUET_OPTIONS}{by_name})" if as_stored else None

    def reopen(other: Engine) -> Rows | None:
        if not as_stored or not all(isinstance(path, Path) for path in files.values()):
            return None
        parts = [{label: on_disk(path) for label, path in group.items()} for group in groups.values()]
        pairs = zip(parts, scans.values(), strict=True)
        opened = list(takewhile(bool, (other.read_parquet(part, scan.columns, FILE, ROW) for part, scan in pairs)))
        if len(opened) < len(scans):
            return None
        there = " UNION ALL ".join(_as(other, scan, columns) for scan in opened if scan)
        origins, own_columns = [], {name: kind for name, kind in columns.items() if name not in (FILE, ROW)}
        for paths in ([*part.values()] for part in parts):
            one = other.dialect.parquet(paths[:1])  # enough to learn which columns are widened
            origins.append(other.pick(other.relation(one), own_columns).sql.replace(one, other.dialect.parquet(paths)))
        return Rows(other, Relation(f"({there})", columns), origin=f"({' UNION ALL '.join(origins)})")

    paths = [on_disk(path) for path in files.values()]
    relation = ParquetFiles(f"({union})", columns, sum(path.stat().st_size for path in paths))
    if as_stored and len(paths) == 1:
        relation = ParquetFile(relation.sql, columns, relation.size, paths[0])
    return Rows(engine, relation, frozenset(name for name in columns if name in text), origin, reopen=reopen)


def _path_columns(
    engine: DuckDB, files: Mapping[str, File], contract: Contract
) -> tuple[dict[File, PathColumns], NameMap[ColumnType]]:
    """What each file's folders or Delta log add to it, and the types that a log gives."""
    values, roots = hive_columns(files.values(), contract.columns), delta_roots(files.values())
    types = NameMap[ColumnType]()
    for root in dict.fromkeys(roots.values()):
        table = snapshot(root)
        types.update(engine.relation(engine.register(table.schema.empty_table())).columns)
        for path in (path for path in roots if roots[path] == root):
            if real(path) not in table.files:
                raise SourceError(f"The Delta table {root} changed while it was being read. Try again.")
            values[path].update(table.files[real(path)])
    return values, types


def _schema(engine: DuckDB, path: File, search: HeaderSearch) -> _Schema:
    try:
        fields = engine.fetch(f"SELECT {_SHAPE} FROM parquet_schema({file_list([on_disk(path)])})")[1:]
    except QueryError as error:
        cause = (
            str(error).splitlines()[0] if not os.access(on_disk(path), os.R_OK) else "it is cut short, or not Parquet"
        )
        raise SourceError(f"{path} cannot be read: {cause}. Fetch or write it again.") from None
    names, wide, nested = [], [], 0
    for name, children, precision, *_ in fields:
        if not nested:
            names.append(name)
        if (precision or 0) > 38:
            if nested:
                raise SourceError(f"{path}: `{names[-1]}` holds a decimal of over 38 digits. Write that as text.")
            wide.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    check_names(search.without_dropped_repeats(names), str(path))
    return _Schema(tuple(fields), NameSet(names), tuple(wide))


def _scan(
    engine: DuckDB,
    files: Mapping[str, File],
    schema: _Schema,
    constants: Mapping[str, tuple[list[str | None], ColumnType]],
    several: bool,
) -> Relation:
    """Files of one schema. `constants` are further columns, each with a value for each file."""
    label, path = next(iter(files.items()))
    source = f"read_parquet({file_list(map(on_disk, files.values()))}, {PARQUET_OPTIONS})"
    if schema.is_read_alone:
        index, row, file = "0", "row_number() OVER () - 1", DUCKDB.text(label)
    else:
        index, row = "CAST(file_index AS BIGINT)", "file_row_number"
        file = f"[{', '.join(map(DUCKDB.text, files))}][{index} + 1]"
    outputs = ["*"]
    for name, (values, kind) in constants.items():
        listed = ", ".join(DUCKDB.cast(DUCKDB.literal(value), kind) for value in values)
        outputs.append(f"[{listed}][{index} + 1] AS {DUCKDB.name(name)}")
    outputs += [f"{file} AS {FILE}"] * several + [f"{row} AS {ROW}"]
    try:
        source = _through_arrow(engine, path) if schema.wide else source
        return engine.relation(f"(SELECT {', '.join(outputs)} FROM {source})")
    except QueryError as error:
        raise SourceError(f"{path} cannot be read: {error}") from None


def _through_arrow(engine: DuckDB, path: File) -> str:
    """A copy of the file in scratch space, with its wide decimals as text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from quality_pipeline.sources.frames import readable

    def converted(batch: pa.RecordBatch | pa.Table) -> pa.Table:
        return pa.table(list(map(readable, batch.columns)), names=batch.schema.names)

    with pq.ParquetFile(on_disk(path)) as file:
        batches = (part for batch in file.iter_batches() for part in converted(batch).to_batches())
        return engine.stage(Relation(engine.feed(converted(file.schema_arrow.empty_table()).schema, batches), {})).sql


def _as(engine: Engine, scan: Relation, columns: Mapping[str, ColumnType]) -> str:
    """The scan with exactly these columns and types. Those that it lacks are NULL."""
    outputs, dialect = {}, engine.dialect
    for name, kind in columns.items():
        value = dialect.name(own) if (own := scan.find(name)) else "NULL"
        # UNION ALL itself widens microseconds to nanoseconds.
        fits = own and (scan.columns[own] == kind or kind.kind.startswith("timestamp"))
        outputs[name] = (value if fits else dialect.cast(value, kind), kind)
    return engine.select(scan.sql, outputs).sql
