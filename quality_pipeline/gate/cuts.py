"""The rows of a growing table that one partition of another table reads, and what they hold."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from weakref import WeakKeyDictionary

from quality_pipeline.audit.scope import in_window
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.types import DATE
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.gate.content import Content
from quality_pipeline.gate.inputs import Reader, TableInput


@dataclass(frozen=True)
class Cut:
    """The rows whose `column` lies in the `window`. One without a value is in every cut, so that none hides it."""

    column: str
    window: Window
    timezone: str

    def of(self, engine: Engine, rows: Relation) -> Relation:
        if not (column := rows.find(self.column)):
            return rows
        value = f"t.{engine.dialect.name(column)}"
        inside = in_window(engine.dialect, value, rows.columns[column], self.window, self.timezone)
        return rows.where(f"({inside} OR {value} IS NULL)")


class _Contents:
    """The contents of cuts of one table by one column. From the second on, one scan by the hour answers for all."""

    def __init__(self, engine: Engine, rows: Relation) -> None:
        self._engine, self._rows, self._asked = engine, rows, False
        self._hours: list[tuple[date | None, int, int]] | None = None

    def of(self, cut: Cut) -> str:
        engine, rows, column, is_first = self._engine, self._rows, self._rows.find(cut.column), not self._asked
        self._asked = True
        if is_first or not column or engine.distributed or cut.window.start.minute or cut.window.end.minute:
            return Content.of(engine, cut.of(engine, rows)).name(rows)
        start, end = cut.window.bounds(rows.columns[column], cut.timezone)
        if rows.columns[column] == DATE and not type(start) is type(end) is date:  # a part of a day
            return Content.of(engine, cut.of(engine, rows)).name(rows)
        inside = [hour for hour in self._by_hour(column) if hour[0] is None or start <= hour[0] < end]
        return Content(sum(hour[1] for hour in inside), sum(int(hour[2]) for hour in inside)).name(rows)

    def _by_hour(self, column: str) -> list[tuple[date | None, int, int]]:
        if self._hours is None:
            dialect, rows = self._engine.dialect, self._rows
            value, values = (
                f"t.{dialect.name(column)}",
                {f"t.{dialect.name(n)}": kind for n, kind in rows.columns.items()},
            )
            hour = value if rows.columns[column] == DATE else f"date_trunc('hour', {value})"
            self._hours = self._engine.fetch(
                f"SELECT {hour}, count(*), {dialect.checksum(values)} FROM {rows.sql} AS t GROUP BY 1"
            )
        return self._hours


_CONTENTS: WeakKeyDictionary[Reader, dict[tuple[str, str], _Contents]] = WeakKeyDictionary()


def cut_content(reader: Reader, source: TableInput, cut: Cut) -> str:
    """Equal for equal rows within the cut."""
    known, place = _CONTENTS.setdefault(reader, {}), (source.table.name, cut.column)
    if place not in known:
        known[place] = _Contents(reader.engine, reader.rows(source))
    return known[place].of(cut)
