"""The `sc://` store: its URL, its sessions and the order in which a publish happens."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.native import Returned, first_and_count
from quality_pipeline.engines.spark.catalog import Catalog, storable
from quality_pipeline.engines.spark.connection import Connection, Refused
from quality_pipeline.engines.spark.dialect import SPARK
from quality_pipeline.engines.spark.engine import SCRATCH, SCRATCH_AGE, Spark
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.names import NameSet, folded, grouped
from quality_pipeline.stores.records import EVERYTHING, TABLE_COMMENT, HistoryFilter, HistoryRow, State
from quality_pipeline.stores.spark import records
from quality_pipeline.stores.spark.lease import BROKEN, BROKEN_AGE, Lease
from quality_pipeline.stores.spark.snapshots import SnapshotView
from quality_pipeline.stores.store import (
    Capabilities,
    Change,
    OutsideTable,
    PartitionRange,
    Session,
    Store,
    StoreOptions,
    Write,
    is_hidden,
    quarantine_name,
)

# The URL's parameters that are the toolkit's, with their defaults. Spark's client gets the others.
PARAMETERS = {"grace_hours": 24.0, "frame_mb": 1000.0}

_leases: dict[tuple[int, str, str, str], Lease] = {}


class SparkStore(Store):
    """Tables in one schema of a Spark cluster's metastore."""

    capabilities = Capabilities(keeps_replaced=True, patches=True, shared_relations=True, concurrent_builds=True)

    def __init__(self, url: str, options: StoreOptions) -> None:
        parts = re.fullmatch(r"(?i:sc)://([\w.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,4}|:[0-5]\d{4}|:6[0-5]\d{3})?/?(;.*)?", url)
        given = [pair.partition("=") for pair in (parts[3] or "").split(";") if pair] if parts else []
        if not parts or not all(value for _, _, value in given):
            raise StoreError("A Spark URL is written sc://host:15002, or sc://host:15002/;use_ssl=true;token=SECRET.")
        self.url = self._server = f"sc://{parts[1]}{parts[2] or ''}"
        own, passed = dict(PARAMETERS), ""
        for key, _, value in given:
            if key == "session_id":
                raise StoreError("Each run opens Spark sessions of its own. Take `session_id` out of the URL.")
            if key == "schema":
                self.url, options = f"{self._server}/;schema={value}", replace(options, schema=options.schema or value)
            elif key not in own:
                passed += f";{key}={value.replace('=', '%3D')}"
            elif re.fullmatch(r"\d{1,7}(\.\d+)?", value):
                own[key] = float(value)
            else:
                raise StoreError(f"`{key}` in the store's URL is `{value}`. Set it to a number.")
        self.options, self._schema, self._address = options, options.schema or "default", f"{self._server}/{passed}"
        self.grace, self._frame_mb = timedelta(hours=own["grace_hours"]), own["frame_mb"]

    @contextmanager
    def session(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[Session]:
        with self._catalog(timezone, read_only=read_only) as catalog:
            engine = Spark(catalog, read_only=read_only, frame_mb=self._frame_mb)
            try:
                yield SparkSession(self, engine)
            finally:
                engine.drop_scratch()

    @contextmanager
    def lock(self, table: str) -> Iterator[Lease]:
        """A thread may take it again while it holds it."""
        key = (threading.get_ident(), self._server, folded(self._schema), storable(table))
        if key in _leases:
            yield _leases[key]
            return
        with self._catalog() as catalog, (lease := Lease(catalog, folded(table))).held(self.options):
            _leases[key] = lease
            try:
                yield lease
            finally:
                del _leases[key]

    @contextmanager
    def _catalog(self, timezone: str | None = None, *, read_only: bool = False) -> Iterator[Catalog]:
        with closing(Connection(self._address, self._server, timezone)) as connection:
            catalog = Catalog(connection, self._schema if read_only else storable(self._schema))
            if not read_only:
                catalog.create()
            yield catalog


class _Switch(NamedTuple):
    """The statements that change one table: to mark its records as unsettled, show its rows, settle them, and tidy."""

    lease: Lease
    unsettle: Sequence[str]
    changes: Sequence[str]
    settle: Sequence[str]
    sweep: Sequence[str]
    now: datetime


class SparkSession(Session):
    """One Spark session on the store's schema."""

    engine: Spark

    def __init__(self, store: SparkStore, engine: Spark) -> None:
        self._store, self.engine, self._catalog = store, engine, engine.catalog
        self._names: list[str] | None = None

    def tables(self) -> list[str]:
        return sorted(name for name in self._listed() if not is_hidden(name))

    def table(self, name: str, wanted: PartitionRange | None = None) -> Relation | None:
        if wanted:
            view = SnapshotView(self.engine, folded(name), self._listed())
            if view.exists and not view.foreign:
                return view.of(wanted.keys)
        return self._find(self._catalog.qualified(name))

    def outside(self, name: str, typed: Mapping[str, ColumnType]) -> OutsideTable:
        elsewhere = self._find(".".join(map(SPARK.name, name.split(".")))) if "." in name else None
        return OutsideTable(elsewhere or self.require(name))

    def run_native(self, sql: str, keep: int, limit: TimeLimit) -> Returned:
        """Only ever as a subquery: Spark has no read-only session, and runs a command as soon as it reads one."""
        with self._store._catalog(read_only=True) as catalog:
            connection = catalog.connection

            def fetch(query: str) -> tuple[list[str], list[Any]]:
                return connection.describe(query).names, connection.fetch(query)

            connection.fetch(f"USE {catalog.schema}")
            with limit.watch(connection.interrupt):
                return first_and_count(sql, keep, fetch)

    def states(self, table: str, keys: Sequence[str | None] | None = None) -> dict[str | None, State]:
        return records.Records(self.engine, folded(table), self._listed()).read(keys)[0]

    def history(self, table: str | None = None, wanted: HistoryFilter = EVERYTHING) -> list[HistoryRow]:
        views = [name for name in self._listed() if name.startswith(records.PREFIX)]
        views = [view for view in views if not table or view == records.PREFIX + folded(table)]
        return records.read_history(self.engine, views, wanted)

    def commit(self, change: Change) -> None:
        states = grouped(change.states, lambda state: folded(state.table))
        history = grouped(change.history, lambda row: row.table_name)
        with ExitStack() as held:
            leases = {name: held.enter_context(self._store.lock(name)) for name in sorted({*states, *history})}
            listed = self._names = self._catalog.names()
            data = {name: self._views(name, listed, change) for name in leases}
            views = {view.name: (view, leases[name]) for name in leases for view in data[name]}
            keepers: dict[str, str] = {}
            changes: dict[str, list[str]] = {name: [] for name in views}
            for write in change.writes:
                view, lease = views[folded(write.table)]
                if write.keep_as and view.exists:
                    snapshots, query = view.keep(lease, write.slice)
                    keepers |= dict.fromkeys(snapshots, write.keep_as)
                    changes[view.name].append(
                        f"CREATE OR REPLACE VIEW {self._catalog.qualified(write.keep_as)} AS {query}"
                    )
                self._write(view, lease, write)
            change.confirm()
            written, dropped = NameSet(write.table for write in change.writes), NameSet(change.drops)
            for name, (view, _) in views.items():
                changes[name] += view.drop() if name in dropped else view.switch() if name in written else ()
            switches = [
                self._switch(
                    lease,
                    name,
                    [own for own in listed if own not in dropped],
                    [view for view in data[name] if view.name not in dropped],
                    states.get(name, []),
                    history.get(name, []),
                    [statement for view in data[name] for statement in changes[view.name]],
                    keepers,
                )
                for name, lease in leases.items()
            ]
            comments = [
                statement
                for state in change.states
                if TABLE_COMMENT in state.comments and state.holds_rows and state.table not in dropped
                for statement in views[folded(state.table)][0].comment(state.comments[TABLE_COMMENT])
            ]
            switches[0] = switches[0]._replace(settle=[*switches[0].settle, *comments])
            self._run(switches, listed, [name for name in dropped if is_hidden(name)])

    def _write(self, view: SnapshotView, lease: Lease, write: Write) -> None:
        if write.patch and write.rows and not write.patch.removed and not view.foreign:
            view.add(lease, write.rows)
            return
        if write.patch:
            write = replace(write, rows=write.applied_to(self.engine, self.table(write.table)))
        if write.slice:
            view.remove(lease, write.slice.key, write.slice.condition(SPARK))
        else:
            view.live.clear()
        if write.rows:
            view.put(lease, write.rows, write.slice.key if write.slice else "")

    def _listed(self) -> list[str]:
        if self._names is None:
            self._names = self._catalog.names()
        return self._names

    def _views(self, name: str, listed: Collection[str], change: Change) -> list[SnapshotView]:
        """Those of a table and its quarantine, and of its hidden tables that have rows of their own and change."""
        written = [write.table for write in change.writes if write.of and folded(write.of) == name]
        holding = [
            own for own in change.drops if any(each.startswith(f"_quality_rows_{folded(own)}_") for each in listed)
        ]
        dropped = [own for own in holding if re.fullmatch(rf"_quality_(before_\d+|files|events)_{name}", folded(own))]
        names = dict.fromkeys(folded(own) for own in (name, quarantine_name(name), *written, *dropped))
        return [SnapshotView(self.engine, own, listed) for own in names]

    def _switch(
        self,
        lease: Lease,
        name: str,
        listed: list[str],
        data: Sequence[SnapshotView],
        states: Sequence[State],
        history: Sequence[HistoryRow],
        changes: Sequence[str],
        keepers: Mapping[str, str],
    ) -> _Switch:
        """Write a table's next records. `keepers` has the hidden view of each snapshot that is newly kept."""
        kept = records.Records(self.engine, name, listed)
        own = SnapshotView(self.engine, kept.name, listed)
        before, known = kept.read([state.partition for state in states])
        now = self.engine.connection.now()
        own.live.clear()
        retired = {
            old: known.get(old) or records.Retirement(now, keepers.get(old))
            for view in (*data, own)
            for old in view.retired()
        }
        # If the server dies between two views, no fingerprint may claim to know what they hold.
        gone = bool(data) and not data[0].exists
        during = [s if gone and not s.holds_rows else before.get(s.partition, s).unsettled() for s in states]
        own.put(lease, kept.rewritten(during if changes else [], states, history, retired))
        unsettle = own.switch(records.DURING) if changes and states else []
        settle = own.switch(records.AFTER)
        keeping = {*listed, *keepers.values()}
        expired = {old for old, r in retired.items() if now - r.since >= self._store.grace and r.kept_as not in keeping}
        sweep = [statement for view in (*data, own) for statement in view.sweep(expired)]
        return _Switch(lease, unsettle, changes, settle, sweep, now)

    def _run(self, switches: Sequence[_Switch], listed: list[str], hidden_drops: Sequence[str]) -> None:
        """All tables switch in one request, which the server finishes even if this process dies."""
        self._names, lease, now = None, switches[0].lease, switches[0].now
        script = [switch.lease.proof for switch in switches[1:]]
        for phase in zip(*((switch.unsettle, switch.changes, switch.settle) for switch in switches), strict=True):
            script += chain(*phase)
        script += [f"DROP VIEW IF EXISTS {self._catalog.qualified(name)}" for name in hidden_drops]
        lease.guard(self.engine.connection, *script)

        sweep = [statement for switch in switches for statement in switch.sweep]
        sweep += [f"DROP TABLE IF EXISTS {old}" for old in self._catalog.stale(listed, SCRATCH, now - SCRATCH_AGE)]
        sweep += [f"DROP VIEW IF EXISTS {old}" for old in self._catalog.stale(listed, BROKEN, now - BROKEN_AGE)]
        with suppress(QueryError, StoreError):  # the change is made, and the next one sweeps again
            if sweep:
                lease.guard(self.engine.connection, *sweep)

    def _find(self, sql: str) -> Relation | None:
        try:
            return self.engine.relation(sql)
        except Refused as error:
            # A view whose own table is gone is there, and broken.
            if error.condition.startswith("TABLE_OR_VIEW_NOT_FOUND") and sql in error.about:
                return None
            raise
