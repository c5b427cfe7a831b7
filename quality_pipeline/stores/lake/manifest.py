"""A manifest: which files hold one table, its quarantine, its earlier versions and its records."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.names import NameMap, folded
from quality_pipeline.stores.store import quarantine_name

# In the name of each data file that the toolkit writes. No other file is ever cleaned up.
DATA_FILE = "part-qp-"
_OWNED = re.compile(rf"(?:_quality_(?:before_\d+|files|events)_)?(.+?)(?:{quarantine_name('')})*")


def owner_of(name: str) -> str:
    """The table whose manifest and lock cover this one, in lower case."""
    found = _OWNED.fullmatch(folded(name))
    return found[1] if found else name


class DataFile(NamedTuple):
    """A Parquet file, and the partition whose rows it holds if it has just one's. Without rows, it is not written."""

    key: str
    rows: int
    size: int
    partition: str | None = None


class FileSet(NamedTuple):
    """A table as the toolkit wrote it. A file may lack some of the columns, which are then NULL."""

    columns: Mapping[str, ColumnType]
    files: Sequence[DataFile] = ()

    @property
    def keys(self) -> list[str]:
        return [file.key for file in self.files if file.rows]


@dataclass
class Manifest:
    """The files of one table and of those that it owns. Once written, a manifest is never changed.

    states:  the key of each file of states, by the table and the month that it covers.
    history: the keys of the history's files, oldest first.
    retired: the data files that nothing needs any more, each with the time since when.
    """

    tables: NameMap[FileSet] = field(default_factory=NameMap)
    states: dict[str, str] = field(default_factory=dict)
    history: list[str] = field(default_factory=list)
    retired: dict[str, float] = field(default_factory=dict)

    @property
    def data(self) -> set[str]:
        return {key for table in self.tables.values() for key in table.keys}

    @property
    def records(self) -> set[str]:
        return {*self.states.values(), *self.history}

    def copy(self) -> Manifest:
        return replace(
            self,
            tables=NameMap(self.tables),
            states=dict(self.states),
            history=list(self.history),
            retired=dict(self.retired),
        )

    def dump(self) -> bytes:
        tables = {
            name: {"columns": {column: str(kind) for column, kind in table.columns.items()}, "files": table.files}
            for name, table in self.tables.items()
        }
        stored = {"tables": tables, "states": self.states, "history": self.history, "retired": self.retired}
        return json.dumps(stored).encode()

    @classmethod
    def load(cls, data: bytes) -> Manifest:
        stored, tables = json.loads(data), NameMap[FileSet]()
        for name, table in stored["tables"].items():
            columns = {column: ColumnType.recorded(kind) for column, kind in table["columns"].items()}
            tables[name] = FileSet(columns, [DataFile(*file) for file in table["files"]])
        return cls(tables, stored["states"], stored["history"], stored["retired"])
