"""What a lake needs of an open table format, and the column types that such formats share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from quality_pipeline.contracts.types import NULL, STRING, ColumnType
from quality_pipeline.engines.duckdb.engine import reference_duckdb
from quality_pipeline.errors import StoreError
from quality_pipeline.stores.lake.manifest import FileSet

if TYPE_CHECKING:
    import pyarrow as pa

# By DuckDB's names.
_PLAIN = {"boolean", "integer", "bigint", "float", "double", "decimal", "varchar", "blob"}
_PLAIN |= {"date", "timestamp", "timestamp with time zone"}


class Snapshot(ABC):
    """One version of a table, as any client of the format sees it. `version` is different for each."""

    version: str

    @abstractmethod
    def shows(self, table: FileSet) -> bool:
        """Whether it has exactly these columns, and the rows of these files."""

    @abstractmethod
    def stream(self) -> pa.RecordBatchReader:
        """All rows, whoever wrote them."""


class TableFormat(ABC):
    """The tables of one lake, for the length of a session. Names are as `spelling` gives them."""

    title: ClassVar[str]
    has_times_of_day: ClassVar[bool]

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def spelling(self, name: str) -> str | None:
        """The name of the table that has this one in any letter case, if there is one."""

    @abstractmethod
    def snapshot(self, name: str) -> Snapshot | None:
        """The table's newest version."""

    @abstractmethod
    def prepare(self, name: str, columns: Mapping[str, ColumnType]) -> Mapping[str, Any]:
        """Raise now if the table could not be given these columns. Returns their field IDs, if the format has any."""

    @abstractmethod
    def publish(self, name: str, table: FileSet, base: Snapshot | None, properties: Mapping[str, str]) -> bool:
        """Make the table show exactly these files, in one commit. False if someone has committed since `base`."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Remove the table if it is there, also after an attempt that was cut short."""

    def release(self, keys: Collection[str]) -> Collection[str]:
        """Forget the old versions that have these data files, and give those of the files that may now be deleted."""
        return keys

    def stored_type(self, name: str, kind: ColumnType) -> ColumnType:
        """The type that a column has in the files."""
        if kind == NULL or (kind.kind == "time" and not self.has_times_of_day):
            return STRING
        if kind.kind in ("timestamp", "timestamptz") and kind.precision:
            raise StoreError(f"{self.title} cannot hold the nanoseconds of `{name}`. Cast it to a timestamp.")
        if kind.kind == "other":
            with reference_duckdb() as engine:
                if not _is_plain(engine.connection.sqltype(kind.native)):
                    raise StoreError(f"{self.title} has no type for `{name}` ({kind}). Cast it to text or a number.")
        return kind

    def arrow_schema(self, columns: Mapping[str, ColumnType]) -> pa.Schema:
        kinds = {name: self.stored_type(name, kind) for name, kind in columns.items()}
        with reference_duckdb() as engine:
            blank = {name: (engine.dialect.cast("NULL", kind), kind) for name, kind in kinds.items()}
            return engine.stream(engine.select("(SELECT 1)", blank, "WHERE FALSE")).read_all().schema


def _is_plain(kind: Any) -> bool:
    if kind.id in ("list", "struct", "map"):
        return all(name and _is_plain(child) for name, child in kind.children)
    return kind.id in _PLAIN
