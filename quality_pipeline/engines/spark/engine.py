"""Spark as the engine: rules and SQL tables run in the cluster, and rows travel as Arrow."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from quality_pipeline.contracts.types import INTEGER, STRING, TIMESTAMP, TIMESTAMPTZ, ColumnType
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.remote import RemoteEngine
from quality_pipeline.engines.scanner import SAMPLE_ROWS, Conditions, Row, Scanner
from quality_pipeline.engines.spark.catalog import Catalog
from quality_pipeline.engines.spark.dialect import EPOCH, SPARK, SparkDialect
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.names import NameMap

# An upload is sent in pieces of about this size. A very small one stays in the server's memory.
PIECE_BYTES = 32 << 20
SMALL_BYTES = 1 << 20
# Scratch tables this old were left by a run that was killed.
SCRATCH_AGE = timedelta(days=2)
SCRATCH = "_quality_scratch"


class Spark(RemoteEngine):
    """One Spark session, as an engine. `frame_mb` bounds a table that is collected into this process."""

    dialect: SparkDialect = SPARK
    max_outputs = 20_000
    distributed = True

    def __init__(self, catalog: Catalog, *, read_only: bool, frame_mb: float) -> None:
        self.catalog, self.connection, self.timezone = catalog, catalog.connection, catalog.connection.timezone
        self.stages, self._frame_mb = not read_only, frame_mb
        self._scratch: list[str] = []

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.fetch(sql)

    def interrupt(self) -> None:
        self.connection.interrupt()

    def stream(self, relation: Relation) -> pa.RecordBatchReader:
        tables = self.connection.batches(f"SELECT * FROM {relation.sql} AS t")
        first = next(tables)  # even an empty result has one
        schema = pa.schema([field.with_nullable(True).remove_metadata() for field in first.schema])
        batches = (batch for table in chain([first], tables) for batch in table.cast(schema).to_batches())
        return pa.RecordBatchReader.from_batches(schema, batches)

    def collect(self, relation: Relation, what: str) -> pa.Table:
        sizes = [
            f"coalesce(octet_length({SPARK.cast(SPARK.name(name), STRING)}), 0)"
            for name, kind in relation.columns.items()
            if kind.kind in ("string", "other")
        ]
        row = f"aggregate(array({', '.join(['0', *sizes])}), {8 * len(relation.columns)}L, (a, b) -> a + b)"
        megabytes = (self.fetch(f"SELECT sum({row}) FROM {relation.sql} AS t")[0][0] or 0) / 1e6
        if megabytes > self._frame_mb:
            raise StoreError(
                f"{what} is {megabytes:,.1f} MB, and pandas is handed at most {self._frame_mb:,g} MB from Spark. "
                "Write this step in SQL, which runs in the cluster, or have it read a smaller SQL table. "
                "The limit is `frame_mb` in the store's URL."
            )
        return super().collect(relation, what)

    def relation(self, sql: str) -> Relation:
        fields = self.connection.describe(f"SELECT * FROM {sql} AS t").fields
        numbers = NameMap((field.name, number) for number, field in enumerate(fields))
        if repeated := [field.name for number, field in enumerate(fields) if numbers[field.name] != number]:
            raise QueryError(f"More than one column is named `{repeated[0]}`. Rename or drop the others.")
        return self._widened(sql, {f.name: SPARK.widen(SPARK.name(f.name), _native(f.dataType)) for f in fields})

    def stage(self, relation: Relation) -> Relation:
        """Into a table: rows that are cached on a worker die with it, and may come back different."""
        if not self.stages:
            return relation
        name = self.catalog.qualified(self.scratch_name())
        self._scratch.append(name)
        self.fetch(f"CREATE TABLE {name} USING parquet AS SELECT * FROM {relation.sql} AS t")
        return Relation(name, relation.columns)

    def allow_staging(self) -> None:
        self.catalog.create()
        self.stages = True

    def load(self, batches: pa.RecordBatchReader, columns: Mapping[str, ColumnType]) -> Relation:
        typed = {
            name: (SPARK.cast(f"c{batches.schema.names.index(name)}", kind), kind) for name, kind in columns.items()
        }
        staged, held = None, []
        for piece in _pieces(batches):
            view = _view_name()
            self.connection.upload(piece.rename_columns([f"c{i}" for i in range(piece.num_columns)]), view)
            rows = self.select(view, typed)
            if not self.stages or (not staged and piece.nbytes <= SMALL_BYTES):
                held.append(f"SELECT * FROM {rows.sql} AS t")
                continue
            if staged:
                self.fetch(f"INSERT INTO {staged.sql} SELECT * FROM {rows.sql} AS t")
            staged = staged or self.stage(rows)
            self.fetch(f"DROP VIEW {view}")
        return staged or Relation(f"({' UNION ALL '.join(held)})", columns)

    def read_parquet(
        self, files: Mapping[str, Path], columns: Mapping[str, ColumnType], file: str, row: str
    ) -> Relation | None:
        paths, view = {label: os.path.abspath(path) for label, path in files.items()}, _view_name()
        try:
            self.connection.parquet([f"file://{SPARK.path(path)}" for path in files.values()], view)
            fields = self.connection.describe(f"SELECT * EXCEPT (_metadata) FROM {view}").fields
            # A worker opens each file, and it must be the very file that this machine has under that name.
            facts = "_metadata.file_path, _metadata.file_size, unix_seconds(_metadata.file_modification_time)"
            seen = self.fetch(f"SELECT DISTINCT {facts} FROM {view}")
        except QueryError:
            return None
        there = {(unquote(urlsplit(url).path), size, modified): url for url, size, modified in seen}
        here = {(path, (stat := os.stat(path)).st_size, int(stat.st_mtime)): label for label, path in paths.items()}
        if there.keys() != {key for key in here if pq.read_metadata(key[0]).num_rows}:
            return None
        outputs = {field.name: SPARK.widen(SPARK.name(field.name), _native(field.dataType)) for field in fields}
        for name, (value, kind) in outputs.items():
            if (kind, columns.get(name)) == (TIMESTAMPTZ, TIMESTAMP):  # INT96, which only Spark takes for an instant
                outputs[name] = (f"timestampadd(MICROSECOND, unix_micros({value}), {EPOCH})", TIMESTAMP)
        if file in columns:
            labels = ", ".join(f"{SPARK.text(url)}, {SPARK.text(here[key])}" for key, url in there.items())
            outputs[file] = (f"map({labels})[_metadata.file_path]", STRING)
        rows = self.select(view, outputs | {row: ("_metadata.row_index", INTEGER)})
        return rows if rows.columns == columns else None

    def scanner(self, relation: Relation, order: Sequence[str] = (), source: Relation | None = None) -> SparkScanner:
        return SparkScanner(self, relation, order)

    def _kept(self, query: str) -> Relation:
        return Relation(query, {})  # staging it would take more jobs than asking again

    def scratch_name(self) -> str:
        """A new name for a table that a later build sweeps if nothing drops it."""
        return f"{SCRATCH}_{self.connection.now().timestamp():.0f}_{secrets.token_hex(6)}"

    def drop_scratch(self) -> None:
        with suppress(QueryError, StoreError):  # a later publish finds what is left
            if self._scratch:
                self.connection.script(*(f"DROP TABLE IF EXISTS {name} PURGE" for name in self._scratch))


def _view_name() -> str:
    return f"_quality_view_{secrets.token_hex(6)}"


def _native(kind: Any) -> str:
    """A type as Spark's SQL spells it. Its own spelling leaves the names in a struct unquoted."""
    if kind.typeName() == "struct":
        return f"STRUCT<{', '.join(f'{SPARK.name(field.name)}: {_native(field.dataType)}' for field in kind.fields)}>"
    if kind.typeName() == "array":
        return f"ARRAY<{_native(kind.elementType)}>"
    if kind.typeName() == "map":
        return f"MAP<{_native(kind.keyType)}, {_native(kind.valueType)}>"
    return str(kind.simpleString()).upper()


def _pieces(batches: pa.RecordBatchReader) -> Iterator[pa.Table]:
    """At least one, and only the last is under PIECE_BYTES."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        if sum(part.nbytes for part in held) >= PIECE_BYTES:
            yield pa.Table.from_batches(held)
            held = []
        held.append(batch)
    yield pa.Table.from_batches(held, batches.schema)


class SparkScanner(Scanner):
    """A scanner for Spark, where every query is a job and rows have no order: it asks few questions, of all rows."""

    def count_and_sample(self, marked: Relation, condition: str, columns: Sequence[str]) -> tuple[int, list[Row]]:
        """In two queries, as a window over all failing rows would bring them to one worker."""
        count = self.engine.count(marked.where(condition))
        return self._first(marked, condition, columns, str(count), sort=True) if count else (0, [])

    def prefetch_samples(self, wanted: Conditions) -> None:
        names, conditions = self.engine.names, list(wanted)
        columns = list(dict.fromkeys(name for some in wanted.values() for name in some))
        numbers = ", ".join(f"({index})" for index in range(len(conditions)))
        met = " ".join(f"WHEN {index} THEN {condition}" for index, condition in enumerate(conditions))
        rank = f"row_number() OVER (PARTITION BY _qp_rule ORDER BY {names(self.order) or '_qp_rule'})"
        rows = self.engine.fetch(
            f"SELECT * FROM (SELECT _qp_rule, {rank} AS _qp_rank, {names(columns)} FROM {self.relation.sql} AS t "
            f"JOIN (VALUES {numbers}) AS r (_qp_rule) ON CASE _qp_rule {met} END) AS t WHERE _qp_rank <= {SAMPLE_ROWS}"
        )
        for index, _, *values in sorted(rows, key=lambda row: row[1]):
            self._samples.setdefault(conditions[index], []).append(dict(zip(columns, values, strict=True)))
