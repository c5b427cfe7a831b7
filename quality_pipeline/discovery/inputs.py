"""The raw rows of a dataset that has no contract yet, with the `read` settings that its files turn out to need."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from quality_pipeline.contracts.model import Contract
from quality_pipeline.discovery.headers import header_names
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import SettingNeeded, SourceError
from quality_pipeline.names import NameSet
from quality_pipeline.sources.delta import delta_roots
from quality_pipeline.sources.files import find_files, read_files, reader_of
from quality_pipeline.sources.places import File, fetched
from quality_pipeline.sources.rows import LOCATORS, Rows
from quality_pipeline.sources.tables import read_marked_table
from quality_pipeline.stores.urls import open_store

T = TypeVar("T")

_ADOPTED = {
    "escape": "`read.escape`: a backslash escapes quotes",
    "short_rows": "`read.short_rows`: some rows leave out their last cells",
    "header_rows": "`read.header_rows`: the header takes {} rows",
    "footer_rows": "`read.footer_rows`: leaves out {} of the last rows, as totals or notes",
    "records": "`read.records`: the rows are those of `{}`, and the rest of the document is left out",
}


@dataclass(frozen=True)
class Dataset:
    """One table to profile: the files of the path, folder or glob `place`, or `table` of the database at that URL.

    `optional` are the columns that only some of its files have. `notes` say what was left out to get it.
    """

    name: str
    place: str = field(repr=False)
    table: str | None = None
    read: Mapping[str, Any] = field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()


def read_input(engine: DuckDB, source: Dataset) -> tuple[Dataset, Rows]:
    """The dataset with its settings, and its rows in `engine`, where they can be scanned again and again."""
    if source.table:
        with open_store(source.place).session(read_only=True) as session:
            rows = read_marked_table(session, source.table, Contract(read=source.read))
            relation = engine.bring(rows.engine, rows.engine.stage(rows.relation) if rows.once else rows.relation)
        # SQLite keeps dates as text, and its values are judged one by one as a text file's are.
        text = frozenset(relation.columns) if source.place.startswith("sqlite") else rows.text
        return source, replace(rows, engine=engine, relation=relation, text=text, once=False)
    if not (files := fetched(find_files(source.place), engine.scratch_folder)):
        raise SourceError(f"No file matches {source.place}. Check the path.")
    read, (rows, optional) = _with_settings(source.read, partial(_staged, engine, files))
    if len(files) > 1 and read.get("footer_rows") != source.read.get("footer_rows"):
        for file in files:  # the setting holds for all files, so each must have that footer
            if (
                _with_settings(source.read, partial(_staged, engine, [file]))[0].get("footer_rows")
                != read["footer_rows"]
            ):
                raise SourceError(f"{file} does not end in the totals or notes that other files have. Make them alike.")
    notes = [_ADOPTED[key].format(value) for key, value in read.items() if key not in source.read]
    return replace(source, read=read, optional=optional, notes=(*source.notes, *notes)), rows


def column_names(file: File, read: Mapping[str, Any]) -> NameSet:
    return _with_settings(read, partial(_column_names, file))[1]


def _with_settings(read: Mapping[str, Any], attempt: Callable[[Contract], T]) -> tuple[Mapping[str, Any], T]:
    """Tries again with each setting whose value the file itself shows."""
    while True:
        try:
            return read, attempt(Contract(read=read))
        except SettingNeeded as error:
            if not error.settings.keys() - read.keys():
                raise
            read = {**error.settings, **read}


def _staged(engine: DuckDB, files: Sequence[File], bare: Contract) -> tuple[Rows, frozenset[str]]:
    """The rows, and the columns that some files lack. JSON and Delta files may lack any without being told so."""
    may_lack = reader_of(files[0]) == "json_lines" or bool(delta_roots(files[:1]))
    if len(files) == 1 or may_lack:
        each = [NameSet(header_names(files[0], bare.read))]
    else:
        each = [_column_names(file, bare) for file in files]
    columns = {name: {"optional": any(name not in own for own in each)} for name in NameSet(chain(*each))}
    rows = read_files(engine, files, bare.replacing(columns=columns))
    rows = replace(rows, relation=engine.stage(rows.relation) if rows.once else rows.relation, once=False)
    return rows, frozenset(name for name, column in columns.items() if column["optional"])


def _column_names(file: File, bare: Contract) -> NameSet:
    if reader_of(file) == "parquet":
        with suppress(OSError, pa.ArrowException), file.open("rb") as content:  # the reader words the fault
            return NameSet(pq.read_schema(content).names)
    if reader_of(file) in ("delimited", "workbook"):
        return NameSet(header_names(file, bare.read))
    with DuckDB() as engine:
        return NameSet(name for name in read_files(engine, [file], bare).relation.columns if name not in LOCATORS)
