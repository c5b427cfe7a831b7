"""One attempt at one table: prepare (decide, stage, audit), then publish or leave the last good version."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from quality_pipeline.audit.audit import Audit
from quality_pipeline.audit.samples import first_rows
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.contracts.types import STRING
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.errors import QualityPipelineError, QueryError
from quality_pipeline.gate import candidates
from quality_pipeline.gate.calls import OwnCodeError, takes_handle
from quality_pipeline.gate.content import content, verbatim_file
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.gate.judging import judge, slice_of
from quality_pipeline.gate.recording import attempted, history_of, new_version, whole_table
from quality_pipeline.gate.request import Request
from quality_pipeline.gate.source_files import refuse_if_touched
from quality_pipeline.gate.targets import refuse_unsafe_target
from quality_pipeline.planning.decision import Decision, decide
from quality_pipeline.planning.fingerprints import sees_whole_table
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import shown
from quality_pipeline.results import Outcome, TableResult
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.records import Version
from quality_pipeline.stores.store import QUARANTINE_PARTITION, Publication, Store

PREVIEW_ROWS = 10


@contextmanager
def reading(store: Store, timezone: str | None = None, *, read_only: bool = False) -> Iterator[Reader]:
    with store.session(timezone, read_only=read_only) as session:
        if isinstance(session.engine, DuckDB):
            yield Reader(session, session.engine)
        else:
            with DuckDB(timezone) as local:
                yield Reader(session, local)


def build(request: Request, store: Store) -> TableResult:
    """Prepare and publish one table or partition, without Dagster."""
    return Attempt(request, store).prepare().publish()


def audit_published(request: Request, store: Store) -> TableResult:
    """Run the table's checks on what readers see. Nothing is recorded, so a standing rejection stays."""
    return Attempt(request, store).inspect()


class Attempt:
    """No failure of data, code or store is raised: `result` tells, and `exception` has what user code raised.

    Between a `prepare` that accepts a candidate and `publish`, the table's lock and a session are held.
    """

    def __init__(self, request: Request, store: Store) -> None:
        self.request, self.store = request, store
        self.version: Version | None = None
        self.preview: list[dict[str, Any]] = []
        self.audited = "published table"
        self.exception: BaseException | None = None
        self._start = time.perf_counter()
        self._held, self._session = ExitStack(), ExitStack()
        self._decision: Decision | None = None
        self._sensitive = request.table.contract.sensitive
        self._publish: Callable[[], None] | None = None
        self.result = self._result("crashed")

    def prepare(self) -> Attempt:
        with self._guarded():
            self._held.enter_context(self.store.lock(self.request.table.name))
            self._held.push(self._session)
            self._prepare(self._open())
        return self

    def publish(self) -> TableResult:
        """Publish the candidate, if `prepare` accepted one."""
        publish, self._publish = self._publish, None
        with self._guarded():
            if publish:
                publish()
        return self.result

    def close(self) -> None:
        """Let go of the store without publishing."""
        self._publish = None
        self._held.close()

    def inspect(self) -> TableResult:
        with self._guarded(), reading(self.store, self.request.table.contract.timezone, read_only=True) as reader:
            found = self._judge_published(reader, self._unquarantining())
            state = reader.state(self.result.table, self.result.partition)
            standing = f"its latest candidate was {state.attempt.outcome}" if state.failed and state.attempt else ""
            self.result = replace(self._result("checked", found), reason=standing)
        return self.result

    def _open(self) -> Reader:
        return self._session.enter_context(reading(self.store, self.request.table.contract.timezone))

    def _prepare(self, reader: Reader) -> None:
        decision = self._decision = decide(self.request, self.store, reader)
        self.version = decision.state.version
        if decision.action in ("skip", "block", "touch"):
            self.result = replace(decision.result, file=self.result.file)
            if decision.action == "touch" and self.version:
                reader.session.record([replace(decision.state, version=decision.confirming(self.version))])
        elif decision.action == "close":
            self.version = Version(content="absent", absent=True, published_at=self.request.now.isoformat())
            self._record(reader, replace(self._result("published"), rows=0), None)
        elif self.request.table.contract.external:
            found = self._judge_published(reader, self._unquarantining())
            self._record(reader, self._result("checked" if found.passed else "rejected", found), found)
        elif decision.action == "build" or not self._audit_again(reader, decision):
            self._build(reader, decision)

    def _audit_again(self, reader: Reader, decision: Decision) -> bool:
        """False if the rules would now quarantine published rows, which only a build can do."""
        rules, earlier = self.request.table.contract.rules, decision.result
        found = self._judge_published(reader, [r for r in rules if decision.action == "audit" or sees_whole_table(r)])
        if found.quarantined:
            return False
        checks = {check.name: check for check in (*earlier.checks, *found.checks)}
        result = replace(
            self._result("unchanged" if found.passed else "rejected"),
            rows=earlier.rows,
            quarantined=earlier.quarantined,
            checks=[checks[rule.name] for rule in self.request.table.rules],
        )
        if found.passed and self.version:
            self.version = decision.confirming(self.version)
        self._record(reader, result, found)
        return True

    def _build(self, reader: Reader, decision: Decision) -> None:
        request, body = self.request, self.request.table.body
        self.audited = "candidate"
        refuse_unsafe_target(request, self.store, reader)
        if request.stand_in:
            rows = request.stand_in(reader, self._session)
        elif isinstance(body, Function):
            self._sensitive |= candidates.inherited(request, reader)
            given = candidates.function_arguments(body, request, reader)
            if not takes_handle(body):
                self._session.close()  # the function may run long, or open the store itself
            frame = candidates.call(request, given, self.version, sensitive=bool(self._sensitive))
            del given
            self._session.close()
            reader = self._open()
            rows = candidates.from_frame(frame, request, reader)
        elif body:
            rows, by_lineage = candidates.from_query(request, reader)
            self._sensitive |= by_lineage
        else:
            rows = candidates.from_source(request, decision, reader, self._session)
        rows = candidates.first(rows, request.limit) if request.limit else rows
        found = judge(request, reader, rows, self._sensitive, closed=decision.closed)
        self.result = self._result("published" if found.passed else "rejected", found)
        if not found.passed:
            self._record(reader, self.result, found)
        elif request.window and not slice_of(request, reader, found.accepted):  # empty, and without its columns
            raise OwnCodeError(f"{request.table.name} has no column to partition by. Return it even with no rows.")
        else:
            self._accept(reader, decision, found, verbatim_file(request, decision, rows, found))

    def _accept(self, reader: Reader, decision: Decision, found: Audit, file: Path | None) -> None:
        request, engine = self.request, found.engine
        version = new_version(request, decision, found, content(request, decision, found, reader), self._sensitive)
        self.preview = first_rows(engine, found.accepted, self._sensitive, PREVIEW_ROWS)
        states = [attempted(request, decision.state, self.result, version)]
        part, quarantine = slice_of(request, reader, found.accepted), found.quarantine
        if part:
            states.insert(0, whole_table(request, reader, version))
        if part and quarantine:
            # Partitions share one quarantine table, and text is the one type that all their originals can take.
            columns = {
                name: (engine.dialect.cast(engine.dialect.name(name), STRING), STRING) for name in quarantine.columns
            }
            quarantine = engine.select(
                quarantine.sql, columns | {QUARANTINE_PARTITION: (engine.dialect.text(part.key), STRING)}
            )
        stamps = decision.stamps if isinstance(request.table.contract.source, FileSource) else {}
        changed = version.content != (decision.state.version or Version()).content
        history = history_of(request, self.result, found, new_rows=changed)
        publication = Publication(
            request.table.name,
            found.accepted,
            quarantine,
            states,
            history,
            part,
            lambda: refuse_if_touched(stamps),
            file,
        )
        self.version, self._publish = version, lambda: reader.session.publish(publication)

    def _judge_published(self, reader: Reader, rules: list[Rule]) -> Audit:
        table = self.request.table
        source = TableInput.of(table, self.request.window)
        self._sensitive |= reader.sensitive(table)
        if table.contract.external:
            rows = reader.raw(source)
        else:
            relation = reader.rows(source)
            rows = Rows(reader.session.engine, relation, origin=relation.sql)
        version = reader.state(table.name, self.result.partition).version
        closed = bool(self._decision.closed if self._decision else version and version.absent)
        return judge(self.request, reader, rows, self._sensitive, closed=closed, rules=rules)

    def _unquarantining(self) -> list[Rule]:
        """Rows that readers already see cannot be set aside, so a rule that would do that blocks."""
        return [rule.without_quarantine() for rule in self.request.table.contract.rules]

    def _result(self, outcome: Outcome, found: Audit | None = None) -> TableResult:
        table = self.request.table
        return TableResult(
            table=table.name,
            partition=self.request.partition if table.contract.partitions else None,
            outcome=outcome,
            reason=self._decision.reason if self._decision else "",
            rows=found.rows if found else None,
            quarantined=found.quarantined if found else 0,
            seconds=time.perf_counter() - self._start,
            checks=found.checks if found else [],
            file=shown(table.file),
        )

    def _record(self, reader: Reader, result: TableResult, found: Audit | None) -> None:
        assert self._decision
        self.result = result
        state = attempted(self.request, self._decision.state, result, self.version)
        reader.session.record([state], history_of(self.request, result, found))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OwnCodeError, QualityPipelineError) as error:
            self._crash(error)
        except BaseException:
            self._publish = None
            raise
        finally:
            self.result = replace(self.result, seconds=time.perf_counter() - self._start)
            if not self._publish:
                self._held.close()

    def _crash(self, error: Exception) -> None:
        message = error.message(bool(self._sensitive)) if isinstance(error, QueryError) else str(error)
        own_fault = isinstance(error, OwnCodeError)
        self._publish, self.exception = None, error.__cause__ if own_fault else None
        self.result = replace(self._result("crashed"), error=message, own_fault=own_fault)
        if not self._decision:
            return
        with suppress(QualityPipelineError):  # the store itself may be what failed
            self._session.close()
            reader = self._open()
            # Read again: a publish that failed half-way has already changed the records.
            state = reader.state(self.result.table, self.result.partition)
            self._decision, self.version = replace(self._decision, state=state), state.version
            self._record(reader, self.result, None)
