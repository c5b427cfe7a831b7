"""JSON Lines and JSON documents: an object for each row. Numbers keep their digits, and an absent key is missing."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from quality_pipeline.contracts.model import Contract
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import SourceError
from quality_pipeline.names import NameMap, NameSet
from quality_pipeline.sources.cells import (
    TextTable,
    batched,
    decimal_marks,
    integers,
    normalize,
    normalized_sql,
    strings,
)
from quality_pipeline.sources.header import HeaderSearch, check_names, check_width
from quality_pipeline.sources.json_records import is_document, lines, records
from quality_pipeline.sources.paths import file_list
from quality_pipeline.sources.places import File
from quality_pipeline.sources.rows import LINE, ROW, Rows


class _Number(str):
    """A JSON number, as the digits that were written."""

    __slots__ = ()


_KEYS = json.JSONDecoder(object_pairs_hook=tuple, parse_int=len, parse_float=len)
_VALUES = json.JSONDecoder(
    parse_int=_Number, parse_float=_Number, parse_constant=lambda word: None if word == "NaN" else _Number(word)
)


def read(engine: DuckDB, files: Mapping[str, File], contract: Contract) -> Rows:
    """Each file is read twice, as a key may first appear in its last row. A document's rows are numbered from 0."""
    documents = {path for path in files.values() if is_document(path, contract.read)}

    def numbered(path: File) -> Iterator[tuple[int, str]]:
        return enumerate(records(path, contract)) if path in documents else lines(path, contract.read.encoding)

    keys = {
        path: _keys(numbered(path), f"{path}, {'record' if path in documents else 'line'}", contract)
        for path in files.values()
    }
    # Writers leave out a key that has no value, so a column that one file lacks is missing there, as in one row.
    names = list(NameSet(name for own in keys.values() for name in own.values()) or contract.columns)
    check_width(len(names), str(next(iter(files.values()))))
    table = TextTable(files, dict.fromkeys(keys, names), ROW if len(documents) == len(files) else LINE, contract)
    batches = (
        batch
        for label, path in files.items()
        for batch in _batches(table, label, path, numbered(path), keys[path], contract)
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


def _keys(rows: Iterable[tuple[int, str]], place: str, contract: Contract) -> dict[str, str]:
    """The column of each key in a file. This pass finds what is malformed. `place` stands before a row's number."""
    search = HeaderSearch(contract)
    columns: dict[str, str] = {}
    spellings = NameMap[str]()
    last: list[str] = []
    for number, text in rows:
        try:
            pairs = _KEYS.decode(text)
        except (json.JSONDecodeError, RecursionError) as error:
            character = f", character {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
            raise _malformed(f"{place} {number}{character}") from None
        if type(pairs) is not tuple:
            raise _malformed(f"{place} {number}")
        if (keys := [key for key, _ in pairs]) != last:
            for key in keys:
                if key not in columns:
                    name = search.spelling(key)
                    columns[key] = spellings.setdefault(name, name)
                    check_width(len(spellings), f"{place} {number}")
            check_names(search.without_dropped_repeats([columns[key] for key in keys]), f"{place} {number}")
            last = keys
    return columns


def _batches(
    table: TextTable,
    label: str,
    path: File,
    texts: Iterable[tuple[int, str]],
    keys: Mapping[str, str],
    contract: Contract,
) -> Iterator[pa.RecordBatch]:
    marks = decimal_marks(contract)
    renamed = any(key != name for key, name in keys.items())

    def column(name: str, rows: list[dict[str, Any]]) -> pa.Array:
        mark, values = marks.get(name, "."), (row.get(name) for row in rows)
        cells = [value if type(value) is str else _cell(value, mark) for value in values]
        return normalize(strings(cells), contract.read.trim)

    for run in batched(texts, lambda row: len(row[1]) + 16 * len(table.names)):
        rows = [_VALUES.decode(line) for _, line in run]
        if renamed:
            rows = [{keys[key]: value for key, value in row.items()} for row in rows]
        try:
            columns = NameMap((name, column(name, rows)) for name in set(keys.values()))
        except (UnicodeEncodeError, RecursionError):
            raise SourceError(
                f"{path}, rows {run[0][0]} to {run[-1][0]}: a value is nested too deeply, or holds half of a "
                "surrogate pair (such as \\ud83d alone). Mend what writes the file."
            ) from None
        yield table.batch(columns, [(label, len(run))], integers([number for number, _ in run]))


def _cell(value: Any, mark: str) -> str:
    if value is None:
        return ""
    return value.replace(".", mark) if type(value) is _Number else _json(value)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(key)}:{_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_json, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def _malformed(place: str) -> SourceError:
    return SourceError(f'{place}: this is not one whole JSON object. Each row must be one, as in {{"id": 1}}.')
