"""Parquet files, scanned by DuckDB where they are."""

from __future__ import annotations

import os
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

from quality_pipeline.contracts.model import Contract
from quality_pipeline.contracts.types import INTEGER, NULL, STRING, ColumnType
from quality_pipeline.engines.dialect import DUCKDB, PARQUET_OPTIONS
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import QueryError, SourceError
from quality_pipeline.sources.header import check_names, shared_columns
from quality_pipeline.sources.paths import file_list
from quality_pipeline.sources.rows import FILE, ROW, Rows

# Up to this size, reading every column once is quicker than planning a scan for each.
SMALL_BYTES = 1 << 20
MAX_CACHED_FOOTERS = 100
_SHAPE = "name, num_children, type, repetition_type, converted_type, scale, precision, logical_type"
_Schema = tuple[tuple[object, ...], ...]


def read(engine: DuckDB, files: Mapping[str, Path], contract: Contract) -> Rows:
    """Rows are numbered from 0 in each file, as in a frame that is read from it."""
    if len(files) <= MAX_CACHED_FOOTERS:  # an audit scans them many times
        engine.remember_footers()
    # DuckDB casts every file of a scan to the first one's types, so only files of one schema share a scan.
    groups: dict[_Schema, dict[str, Path]] = {}
    for label, path in files.items():
        groups.setdefault(_schema(engine, path), {})[label] = path
    scans: dict[Path, Relation] = {}
    scanned = []
    for schema, group in groups.items():
        for part in [{label: path} for label, path in group.items()] if _hides_row_numbers(schema) else [group]:
            scans[next(iter(part.values()))] = _scan(engine, part, schema, len(files) > 1)
            scanned.append(part)
    own = {path: [name for name in scan.columns if name not in (FILE, ROW)] for path, scan in scans.items()}
    columns = {name: _common_type(name, scans) for name in shared_columns(own, contract)}
    columns |= {FILE: STRING, ROW: INTEGER} if len(files) > 1 else {ROW: INTEGER}
    union = " UNION ALL ".join(_as(engine, scan, columns) for scan in scans.values())
    by_name = ", union_by_name = true" if len(groups) > 1 else ""
    origin = f"read_parquet({file_list(files.values())}, {PARQUET_OPTIONS}{by_name})"

    def reopen(other: Engine) -> Rows | None:
        pairs = zip(scanned, scans.values(), strict=True)
        opened = list(takewhile(bool, (other.read_parquet(part, scan.columns, FILE, ROW) for part, scan in pairs)))
        if len(opened) < len(scans):
            return None
        there = " UNION ALL ".join(_as(other, scan, columns) for scan in opened if scan)
        origins, own_columns = [], {name: kind for name, kind in columns.items() if name not in (FILE, ROW)}
        for paths in ([*part.values()] for part in scanned):
            one = other.dialect.parquet(paths[:1])  # enough to learn which columns are widened
            origins.append(other.pick(other.relation(one), own_columns).sql.replace(one, other.dialect.parquet(paths)))
        return Rows(other, Relation(f"({there})", columns), origin=f"({' UNION ALL '.join(origins)})")

    small = sum(path.stat().st_size for path in files.values()) <= SMALL_BYTES
    return Rows(engine, Relation(f"({union})", columns), origin=origin, columnar=True, small=small, reopen=reopen)


def _schema(engine: DuckDB, path: Path) -> _Schema:
    try:
        fields = engine.fetch(f"SELECT {_SHAPE} FROM parquet_schema({file_list([path])})")[1:]
    except QueryError as error:
        cause = str(error).splitlines()[0] if not os.access(path, os.R_OK) else "it is cut short, or not Parquet"
        raise SourceError(f"{path} cannot be read: {cause}. Fetch or write it again.") from None
    names, nested = [], 0
    for name, children, *_ in fields:
        if not nested:
            names.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    check_names(names, str(path))
    return tuple(fields)


def _hides_row_numbers(schema: _Schema) -> bool:
    return any(str(field[0]).lower() == "file_row_number" for field in schema)


def _scan(engine: DuckDB, files: Mapping[str, Path], schema: _Schema, several: bool) -> Relation:
    outputs = f"*, {'row_number() OVER () - 1' if _hides_row_numbers(schema) else 'file_row_number'} AS {ROW}"
    options = PARQUET_OPTIONS
    if several:
        label, path = next(iter(files.items()))
        outputs = outputs.replace("*", f"* REPLACE ({FILE}[{len(os.path.abspath(path)) - len(label) + 1}:] AS {FILE})")
        options += f", filename = {DUCKDB.text(FILE)}"
    try:
        return engine.relation(f"(SELECT {outputs} FROM read_parquet({file_list(files.values())}, {options}))")
    except QueryError as error:
        raise SourceError(f"{next(iter(files.values()))} cannot be read: {error}") from None


def _common_type(name: str, scans: Mapping[Path, Relation]) -> ColumnType:
    """The type that holds the column of every file without loss."""
    found = {scan.columns[own]: path for path, scan in reversed(list(scans.items())) if (own := scan.find(name))}
    kinds = [kind for kind in found if kind != NULL] or [NULL]
    if len({(kind.kind, kind.native) for kind in kinds}) == 1:
        scale = max(kind.scale for kind in kinds)
        precision = scale + max(kind.precision - kind.scale for kind in kinds)
        if precision <= 38:
            return ColumnType(kinds[0].kind, precision, scale, kinds[0].native)
    told = ", but ".join(f"{kind} in {found[kind]}" for kind in reversed(kinds))
    raise SourceError(f"Column `{name}` is {told}. Write the files with one type, or check them one at a time.")


def _as(engine: Engine, scan: Relation, columns: Mapping[str, ColumnType]) -> str:
    """The scan with exactly these columns and types. Those that it lacks are NULL."""
    outputs, dialect = {}, engine.dialect
    for name, kind in columns.items():
        value = dialect.name(own) if (own := scan.find(name)) else "NULL"
        # UNION ALL itself widens microseconds to nanoseconds.
        fits = own and (scan.columns[own] == kind or kind.kind == "timestamp")
        outputs[name] = (value if fits else dialect.cast(value, kind), kind)
    return engine.select(scan.sql, outputs).sql
