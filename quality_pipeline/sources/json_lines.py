"""JSON Lines and JSON documents: an object for each row. Numbers keep their digits, and an absent key is missing."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from quality_pipeline.contracts.model import Contract
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.spool import Spool
from quality_pipeline.errors import SourceError
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.sources.cells import (
    RUN_BYTES,
    TextTable,
    decimal_marks,
    integers,
    normalize,
    normalized_sql,
    strings,
)
from quality_pipeline.sources.header import HeaderSearch, check_names, check_width
from quality_pipeline.sources.json_records import is_document, lines, malformed, records
from quality_pipeline.sources.paths import file_list
from quality_pipeline.sources.places import File
from quality_pipeline.sources.rows import LINE, ROW, Rows

# How many orders of keys are remembered as sound.
MAX_SHAPES = 256
_NO_ROWS = pa.record_batch([integers([])], [""])


def read(engine: DuckDB, files: Mapping[str, File], contract: Contract) -> Rows:
    """All cells are spooled first, as a key may first appear in the last row. A document's rows are numbered from 0."""
    documents = {path for path in files.values() if is_document(path, contract.read)}
    readers = {label: _Reader(path, path in documents, contract) for label, path in files.items()}
    spool = Spool(chain([_NO_ROWS], *(reader.batches() for reader in readers.values())), engine.thresholds.held_bytes)
    # Writers leave out a key that has no value, so a column that one file lacks is missing there, as in one row.
    names = list(NameSet(name for own in readers.values() for name in own.columns.values()) or contract.columns)
    check_width(len(names), str(next(iter(files.values()))))
    locator = ROW if len(documents) == len(files) else LINE
    table = TextTable(files, dict.fromkeys(files.values(), names), locator, contract)
    stored = islice(spool.stored(), 1, None)
    batches = (
        batch
        for label, reader in readers.items()
        for cells in islice(stored, reader.batch_count)
        for batch in _completed(cells, table, label, reader.columns.values())
    )
    columns = ", ".join(f"{DUCKDB.text(name)}: 'VARCHAR'" for name in names)
    scan = f"read_json({file_list(files.values())}, hive_partitioning = false, columns = {{{columns}}})"
    plain = contract.read.encoding in (None, "utf-8") and not contract.read.records and not table.has_path_columns
    origin = normalized_sql(scan, contract.read.trim) if plain else None
    return _with_nested_types(
        Rows(engine, table.feed(engine, batches), frozenset(table.names), origin, once=True), contract
    )


def _with_nested_types(rows: Rows, contract: Contract) -> Rows:
    """A column of arrays or objects that has no `type` is lists or structs to a rule's SQL, as it is in Parquet."""
    used = NameSet(
        name for rule in contract.rules for sql in (rule.where, rule.expression) if sql for name in sql.columns
    )
    typed = NameSet(name for name, column in contract.columns.items() if column.type)
    if not (names := [name for name in rows.text if name in used and name not in typed]):
        return rows
    engine, texts = rows.engine, rows.engine.stage(rows.relation)
    outputs = {name: DUCKDB.name(name) for name in texts.columns}
    for name in names:
        cell = outputs[name]
        nested = f"CASE WHEN left({cell}, 1) IN ('[', '{{') AND json_valid({cell}) THEN json({cell}) END"
        query = f"SELECT count({cell}) - count({nested}), json_group_structure({nested}) FROM {texts.sql}"
        ((others, structure),) = engine.fetch(query)
        if not others and (structure or "").startswith(("[", "{")) and "{}" not in structure:
            outputs[name] = f"from_json({cell}, {DUCKDB.text(structure)}) AS {cell}"
    relation = engine.relation(f"(SELECT {', '.join(outputs.values())} FROM {texts.sql})")
    return replace(
        rows, relation=relation, origin=rows.origin if relation.columns == texts.columns else None, once=False
    )


def _completed(cells: pa.RecordBatch, table: TextTable, label: str, names: Collection[str]) -> Iterator[pa.RecordBatch]:
    """A spooled batch with all of its file's columns, in parts of the usual size."""
    most = max(1, RUN_BYTES // (16 * max(1, len(table.names))))
    for part in (cells.slice(start, most) for start in range(0, len(cells), most)):
        columns = NameMap(dict.fromkeys(names, pa.nulls(len(part), pa.string())))
        columns.update(zip(part.schema.names[1:], part.columns[1:], strict=True))
        yield table.batch(columns, [(label, len(part))], part.column(0))


class _Reader:
    """One pass over a file. `columns` gains the column of each key, and `batch_count` counts the batches."""

    def __init__(self, path: File, is_document: bool, contract: Contract) -> None:
        self.columns: dict[str, str] = {}
        self.batch_count = 0
        self._path, self._is_document, self._contract = path, is_document, contract
        self._search, self._spellings = HeaderSearch(contract), NameMap[str]()

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Each has the records' numbers, and then the columns that they have."""
        path, contract = self._path, self._contract
        place = f"{path}, {'record' if self._is_document else 'line'}"
        found = records(path, contract) if self._is_document else lines(path, contract.read.encoding)
        numbers, rows, size, shapes = list[int](), list[dict[str, Any]](), 0, set[tuple[str, ...]]()
        for number, pairs, length in found:
            if type(pairs) is not tuple:
                raise malformed(f"{place} {number}")
            row = dict(pairs)
            if (shape := tuple(row)) not in shapes or len(row) < len(pairs):
                self._admit([key for key, _ in pairs], f"{place} {number}")
                shapes = {shape} if len(shapes) >= MAX_SHAPES else shapes
                shapes.add(shape)
            size += length
            if rows and size + 16 * len(rows) * len(self.columns) > RUN_BYTES:
                yield self._batch(numbers, rows)
                numbers, rows, size = [], [], length
            numbers.append(number)
            rows.append(row)
        if rows:
            yield self._batch(numbers, rows)

    def _admit(self, keys: Sequence[str], place: str) -> None:
        for key in keys:
            if key not in self.columns:
                name = self._search.spelling(key)
                self.columns[key] = self._spellings.setdefault(name, name)
                check_width(len(self._spellings), place)
        check_names(self._search.without_dropped_repeats([self.columns[key] for key in keys]), place)

    def _batch(self, numbers: Sequence[int], rows: list[dict[str, Any]]) -> pa.RecordBatch:
        marks, columns = decimal_marks(self._contract), self.columns
        if any(key != name for key, name in columns.items()):
            rows = [{columns[key]: value for key, value in row.items()} for row in rows]

        names = dict.fromkeys(chain.from_iterable(rows))

        def column(name: str) -> pa.Array:
            mark, values = marks.get(name, "."), [row.get(name) for row in rows]
            cells = [value if type(value) is str else _cell(value, mark) for value in values]
            return normalize(strings(cells), self._contract.read.trim)

        self.batch_count += 1
        try:
            return pa.record_batch([integers(numbers), *map(column, names)], ["", *names])
        except (UnicodeEncodeError, RecursionError):
            raise SourceError(
                f"{self._path}, rows {numbers[0]} to {numbers[-1]}: a value is nested too deeply, or holds half of a "
                "surrogate pair (such as \\ud83d alone). Mend what writes the file."
            ) from None


def _cell(value: Any, mark: str) -> str:
    if type(value) is bytes:
        return value.decode().replace(".", mark)
    return "" if value is None else _json(value)


def _json(value: Any) -> str:
    if type(value) is tuple:
        return "{" + ",".join(f"{_json(key)}:{_json(item)}" for key, item in dict(value).items()) + "}"
    if type(value) is list:
        return "[" + ",".join(map(_json, value)) + "]"
    return value.decode() if type(value) is bytes else json.dumps(value, ensure_ascii=False)
