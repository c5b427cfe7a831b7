"""The batch of a source that is read again and again: from the cursor on, without the rows that were loaded."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from quality_pipeline.audit.casts import same_kind
from quality_pipeline.audit.conform import conform
from quality_pipeline.contracts.reading import TableSource
from quality_pipeline.contracts.types import DATE, INTEGER, NUMBERS, STRING, TEMPORAL, ColumnType
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.matching import difference, difference_by
from quality_pipeline.errors import ProjectError, SourceError
from quality_pipeline.gate.content import digest
from quality_pipeline.gate.growing.ledgers import retyped
from quality_pipeline.gate.growing.published import START_AGAIN, Published
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.names import NameMap, same_name
from quality_pipeline.project.model import shown
from quality_pipeline.sources.rows import LOCATORS, Rows
from quality_pipeline.stores.records import Progress


class Position:
    """Where a table's cursor stands. `value` is the greatest that was published, or None."""

    def __init__(self, request: Request, decision: Decision, published: Published) -> None:
        cursor, progress, rows = request.table.contract.cursor, published.progress, published.rows
        assert cursor
        self._table, self._published, self._engine, self._cursor = (
            request.table,
            published,
            published.reader.engine,
            cursor,
        )
        self._code = digest([decision.fingerprint.get(part) for part in ("code", "configuration", "contract")])
        self.value: Any = None
        if rows and not (column := rows.find(cursor.column)) and published.version.rows:
            raise SourceError(f"The published rows of {published.name} have no `{cursor.column}`. {START_AGAIN}.")
        if rows and column and progress.cursor and same_name(progress.cursor_column, column):
            value = rows.columns[column].value(progress.cursor)
            self.value = int(value) if rows.columns[column] == INTEGER else value  # type: ignore[arg-type]
        elif rows and column and published.version.rows:
            self.value = self._greatest(rows)

    @property
    def since(self) -> Any:
        """The least value that a batch may have."""
        value, back = self.value, self._cursor.lookback
        if isinstance(back, timedelta) and value is not None and not isinstance(value, datetime):
            back = timedelta(days=-(-back // timedelta(days=1)))  # a part of a day takes all of it
        return value - back if back and value is not None else value

    def unread(self, rows: Rows) -> Rows:
        """Without the rows before `since`, those in the quarantine and, under `append`, those that are published."""
        contract, published, engine = self._table.contract, self._published, self._engine
        column, given = rows.relation.find(self._cursor.column), published.given
        if not column or not given:
            return rows
        filters = self.value is not None and (isinstance(contract.source, TableSource) or not published.mode.key)
        if filters and same_kind(rows.relation.columns[column], NameMap(given.columns)[column]):
            rows = replace(rows, relation=rows.relation.where(self._from_since(rows, column)))
        table = conform(rows, contract.columns, contract.read, contract.timezone, engine=engine, known=given.columns)
        if table.unusable:  # the audit says why
            return rows
        came, new = [each for each in table.bindings.values() if each.source], table.relation
        if filters:
            new = new.where(self._from_since(Rows(engine, new), table.bindings[column].name))
        originals = {each.name: each.as_it_came(engine.dialect) for each in came}
        if aside := published.quarantine:
            both = {own: originals[name] for name in originals if (own := aside.find(name))}
            texts = [engine.dialect.cast(value, STRING) for value, _ in both.values()]
            new = difference_by(engine, new, texts, aside, [f"t.{engine.dialect.name(name)}" for name in both])
        if filters and not published.mode.key:
            new = self._unpublished(engine.stage(new), given, [name for name in originals if given.find(name)])
        raw = originals | {name: (f"t.{name}", new.columns[name]) for name in LOCATORS if name in new.columns}
        order = f"ORDER BY {', '.join(f't.{name}' for name in (*table.locators,))}" if table.locators else ""
        text = frozenset(table.bindings[name].name for name in rows.text)
        return replace(
            rows, engine=engine, relation=engine.stage(engine.select(new.sql, raw, order)), text=text, once=False
        )

    def after(self, progress: Progress, accepted: Relation | None) -> Progress:
        """The progress once these rows are published."""
        value = self._greatest(accepted) if accepted else self.value
        text = "" if value is None else value.isoformat() if isinstance(value, date) else f"{Decimal(str(value)):f}"
        code = self._code if value != self.value else progress.cursor_code
        return replace(progress, cursor=text, cursor_column=self._cursor.column, cursor_code=code)

    def _from_since(self, rows: Rows, column: str) -> str:
        """A row with no value is let through, so that the audit reports it."""
        value = f"t.{rows.engine.dialect.name(column)}"
        return f"({value} >= {rows.engine.dialect.literal(self.since)} OR {value} IS NULL)"

    def _unpublished(self, new: Relation, given: Relation, compared: list[str]) -> Relation:
        """Rows that share the greatest value are told apart by their other values, and equal ones by their number."""
        engine, dialect = self._engine, self._engine.dialect
        value, since = f"t.{dialect.name(new.find(self._cursor.column) or '')}", dialect.literal(self.since)
        stored = given.where(f"t.{dialect.name(given.find(self._cursor.column) or '')} >= {since}")
        stored = engine.stage(retyped(self._published.reader, stored, {name: new.columns[name] for name in compared}))
        unknown = difference(engine, new, stored, compared)
        if self._published.progress.cursor_code == self._code or not engine.count(
            difference(engine, stored, new, compared)
        ):
            return unknown
        # Other code wrote those rows, and they now come with other values.
        if engine.count(new.where(f"{value} = {since}")) > engine.count(stored.where(f"{value} = {since}")):
            raise SourceError(
                f"The rows of {self._published.name} at its cursor now have other values, and there are more of "
                "them, so the new ones cannot be told from the old. Build once with the earlier code and contract, "
                "then change them."
            )
        return unknown.where(f"{value} IS DISTINCT FROM {since}")

    def _greatest(self, rows: Relation) -> Any:
        dialect, column = self._engine.dialect, rows.find(self._cursor.column) or ""
        self._refuse_type(kind := rows.columns[column])
        known = dialect.cast(dialect.literal(self.value), kind)
        ((value,),) = self._engine.fetch(
            f"SELECT greatest(max(t.{dialect.name(column)}), {known}) FROM {rows.sql} AS t"
        )
        return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value

    def _refuse_type(self, kind: ColumnType) -> None:
        back, place = self._cursor.lookback, f"{shown(self._table.contract_file)}: the cursor `{self._cursor.column}`"
        if kind.kind not in (*NUMBERS, *TEMPORAL):
            raise ProjectError(f"{place} holds {kind}. Give it a number, date or timestamp `type`.")
        if back and isinstance(back, timedelta) != same_kind(kind, DATE):
            wanted = "a duration such as 3d" if kind.kind in TEMPORAL else "a whole number"
            raise ProjectError(f"{place} holds {kind}, so its `lookback` must be {wanted}.")
