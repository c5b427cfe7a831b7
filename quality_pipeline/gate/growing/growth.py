"""What a batch makes of a growing table: the verdict on it, the next version, and the writes that publish that."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.audit.audit import Audit
from quality_pipeline.audit.conform import conform
from quality_pipeline.audit.scope import Columns
from quality_pipeline.contracts.key_rules import Unique
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.contracts.types import BOOLEAN, STRING
from quality_pipeline.contracts.writing import VALIDITY
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.matching import has_key
from quality_pipeline.gate.content import Content
from quality_pipeline.gate.growing.auditing import Judge
from quality_pipeline.gate.growing.batches import Offer, no_rows
from quality_pipeline.gate.growing.columns import refuse_loss, united
from quality_pipeline.gate.growing.ledgers import NOTHING, Ledger, retyped
from quality_pipeline.gate.growing.published import START_AGAIN
from quality_pipeline.gate.growing.quarantine import as_text, set_aside
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.gate.waivers import with_waivers
from quality_pipeline.names import NameSet
from quality_pipeline.sources.rows import FILE, Rows
from quality_pipeline.stores.records import Version
from quality_pipeline.stores.store import Patch, Write, events_name
from quality_pipeline.writes.choice import strategy_for
from quality_pipeline.writes.strategy import DELETES, Batch, Delta


class Growth:
    """One batch, judged. Only if `found` has passed may `publish` be called.

    found:   its `rows` count the batch, and its `accepted` is the table as it would be.
    content: of that table. Empty if the batch's columns do not fit.
    """

    def __init__(self, request: Request, decision: Decision, offer: Offer, redactor: Redactor) -> None:
        published = offer.published
        self._request, self._decision, self._published, self._offer = request, decision, published, offer
        self._reader, self._engine = published.reader, published.reader.engine
        judge = Judge(request, decision, published, redactor)
        self.rows = offer.rows or no_rows(request, published)
        self.batch = batch = judge.batch(self.rows)
        if not batch.rows and offer.rows and published.exists:  # its columns and their types mean nothing
            self.batch = batch = judge.batch(no_rows(request, published))
        self.content, self.removes = "", False
        if any(check.status == "error" or (check.blocks and check.rule == "schema") for check in batch.checks):
            self.found = judge.together(batch, judge.without_table(batch), batch.quarantined)
            return
        self._failed = batch.set_aside() if batch.quarantined else None
        others, quarantined = self._resolve(judge)
        self._sums = self._content()
        table = judge.table(self._result, self._sums.rows, has_batch=bool(batch.rows))
        self.content = self._sums.name(self._result)
        found = judge.together(batch, [*others, table], batch.quarantined + quarantined)
        self.found = with_waivers(found, decision.state.waivers, self.content)

    @property
    def added(self) -> Relation:
        return self._delta.added

    @property
    def _batch_content(self) -> str:
        """Of a batch whose rows get the time of the run, and so never give the same table twice."""
        mode, rows = self._published.mode, self.batch.accepted
        return Content.of(self._engine, rows).name(rows) if mode.kind == "history" and not mode.newest else ""

    @property
    def was_rolled_back(self) -> bool:
        """Whether it would bring back just what a rollback took away."""
        state, flags = self._decision.state, self._request.flags
        if not state.rollback or not self.content or flags.force or not self._published.exists or self._offer.replayed:
            return False
        undone = (each.version for each in state.log.earlier if each.version.content in state.rollback.contents)
        batches = {version.progress.batch for version in undone if version.progress} - {""}
        return self.content in state.rollback.contents or bool(batches and self._batch_content in batches)

    def publish(self) -> tuple[Version, list[Write], int]:
        """The next version, its writes, and the last serial number that they take."""
        request, published, offer, before = self._request, self._published, self._offer, self._published.version
        changed = (self._sums.rows, self._sums.checksum) != (before.rows, before.checksum) or self._rewrites
        writes = [self._table_write()] if changed or not published.same_layout else []
        again = not (offer.files or offer.position or offer.replayed)
        aside = set_aside(published, self._failed, offer.replayed, again=again)
        writes += [aside.write] if aside.write else []
        progress = replace(self._base, batch=self._batch_content if changed else self._base.batch)
        if offer.files and offer.files.entries:
            writes.append(offer.files.ledger.add(offer.files.as_rows()))
            progress = replace(progress, files=progress.files + len(offer.files.entries))
        if self._delta.events and (count := self._engine.count(events := self._engine.stage(self._delta.events))):
            writes.append(self._events.add(events))
            progress = replace(progress, events=progress.events + count)
        if offer.position:
            progress = offer.position.after(progress, self.batch.accepted if self.batch.rows else None)
        last = published.serial + (max(aside.serials, 1) if writes else 0) - 1

        columns, redactor, newest = self._result.columns, self.found.redactor, published.mode.newest
        derived = VALIDITY if published.mode.kind == "history" and newest and redactor.marks([newest]) else ()
        version = replace(
            before,
            content=self.content if changed else before.content,
            order=request.now.isoformat() if changed else before.order,
            checksum=self._sums.checksum,
            pipeline=request.table.pipeline,
            fingerprint=self._decision.fingerprint,
            fingerprint_format=Version.fingerprint_format,
            files=self._decision.stamps,
            columns={name: str(kind) for name, kind in columns.items()},
            sensitive=sorted({*redactor.marks(columns), *derived}),
            rows=self._sums.rows,
            quarantined=aside.count,
            owns_quarantine=bool(
                aside.count or request.flags.adopt or (self._decision.state.version or before).owns_quarantine
            ),
            published_at=request.now.isoformat() if changed else before.published_at,
            progress=progress.through(published.serial, last),
        )
        return version, writes, last

    def _resolve(self, judge: Judge) -> tuple[list[Audit], int]:
        """Work out the delta. Gives the audits of the rows that it adds, and how many more those have set aside."""
        request, published, engine = self._request, self._published, self._engine
        given = united(published.given, self.batch.accepted)
        self._strategy = strategy_for(published.mode, engine, Relation("", given))
        columns, stored, key = self._strategy.columns(given), published.rows, self._strategy.mode.key
        self._rewrites = not stored or self._decision.altered or [*stored.columns.items()] != [*columns.items()]
        if stored:
            refuse_loss(request.table, engine, stored, columns, START_AGAIN)
        self._table = retyped(self._reader, stored or NOTHING, columns)
        self._base = published.progress
        if not published.same_layout:  # the events of another key do not count
            self._base = replace(self._base, layout=published.mode.layout, events=0, events_from=published.serial)
        self._events = Ledger(published, events_name(published.name), self._base.events, self._base.events_from)

        batch, audits, quarantined = self._as_batch(Relation("", given)), list[Audit](), 0
        self._apply(batch)
        found = judge.added(self.added, self._rest, may_quarantine=published.mode.kind == "merge")
        if found and found.quarantined:  # their keys keep their published rows, with which others may then collide
            held = engine.stage(found.set_aside())
            self._failed = engine.union([as_text(engine, part) for part in (self._failed, held) if part])
            self._apply(replace(batch, rows=batch.rows.where(f"NOT {has_key(engine.dialect, held, key)}")))
            audits, quarantined = [found], found.quarantined
            found = judge.added(self.added, self._rest, may_quarantine=False)
        return [*audits, *([found] if found else [])], quarantined

    def _as_batch(self, shape: Relation) -> Batch:
        contract, engine, mode = self._request.table.contract, self._engine, self._strategy.mode
        file = {FILE: STRING} if FILE in self.batch.survivors.columns else {}
        accepted = engine.pick(self.batch.survivors, {**self.batch.accepted.columns, **file})
        rows = retyped(self._reader, accepted, {**shape.columns, **file})
        cursor = shape.find(contract.cursor.column) if contract.cursor else None
        if not mode.key:
            return Batch(rows, self._request.now)
        table = conform(Rows(engine, rows), {}, contract.read, contract.timezone, engine=engine)
        deletes = (
            Columns(engine.dialect, table.bindings, table.unusable).expression(mode.delete) if mode.delete else "FALSE"
        )
        values = {name: (f"t.{engine.dialect.name(name)}", kind) for name, kind in rows.columns.items()}
        rows = engine.stage(engine.select(rows.sql, values | {DELETES: (f"coalesce({deletes}, FALSE)", BOOLEAN)}))
        is_snapshot = mode.snapshots and self.batch.rows and not self._offer.replayed
        offered = retyped(self._reader, self.batch.conformed, {name: shape.columns[name] for name in mode.key})
        return Batch(rows, self._request.now, offered if is_snapshot else None, cursor)

    def _apply(self, batch: Batch) -> None:
        engine, table, mode = self._engine, self._table, self._strategy.mode
        self._delta = Delta(retyped(self._reader, NOTHING, table.columns))
        if self.batch.rows:
            kinds = {**{name: table.columns[name] for name in mode.identifying}, DELETES: BOOLEAN}
            events = self._events.read()
            self._delta = self._strategy.delta(batch, table, events and retyped(self._reader, events, kinds))
        removed = self._delta.removed
        self.removes = bool(removed and engine.count(removed))
        self._patch = Patch(removed, self._strategy.row_key) if self.removes else Patch()
        self._rest = self._patch.rest(engine.dialect, table)
        self._result = engine.union([self._rest, self.added])

    def _content(self) -> Content:
        """From the delta alone, as the checksum is a sum over the rows."""
        engine, before = self._engine, self._published.version
        if self._rewrites or before.checksum is None:
            return Content.of(engine, self._result)
        added = Content.of(engine, self.added)
        removed = Content.of(engine, self._patch.removed) if self._patch.removed else Content(0, 0)
        return Content(before.rows + added.rows - removed.rows, before.checksum + added.checksum - removed.checksum)

    def _table_write(self) -> Write:
        published, table = self._published, self._request.table
        keys = [self._strategy.mode.key, *(rule.parts for rule in table.contract.rules if isinstance(rule, Unique))]
        keys += [(table.contract.cursor.column,)] if table.contract.cursor and not published.mode.key else []
        indexes = [key for key in keys if key and NameSet(key) <= NameSet(self._result.columns)]
        indexes = list(dict.fromkeys(tuple(self._result.find(name) or name for name in key) for key in indexes))
        write = Write(published.name, self.added, appendable=not published.mode.key, indexes=indexes)
        if not published.exists:
            return write
        if self._rewrites or not published.same_layout:
            return replace(write, rows=self._engine.stage(self._result))
        return replace(write, patch=self._patch)
