"""The gate: make a table's candidate, audit it, and give the change that publishes or rejects it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from quality_pipeline.audit.audit import Audit
from quality_pipeline.audit.samples import first_rows
from quality_pipeline.contracts.reading import FileSource, TableSource
from quality_pipeline.contracts.redaction import HIDE_ALL, Redactor
from quality_pipeline.contracts.rule import Rule
from quality_pipeline.engines.engine import Engine, Relation
from quality_pipeline.errors import OwnCodeError, QualityPipelineError
from quality_pipeline.gate import candidates, integrity
from quality_pipeline.gate.auditing import audit_table, sees_whole_table, slice_of
from quality_pipeline.gate.calls import takes_handle
from quality_pipeline.gate.earlier_rows import audit_earlier
from quality_pipeline.gate.inputs import Reader, TableInput, reading
from quality_pipeline.gate.marking import lift_marks
from quality_pipeline.gate.recording import (
    attempted,
    confirmed,
    history_of,
    new_version,
    verbatim_file,
    with_whole_table,
    writes_of,
)
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.gate.targets import refuse_unsafe_target
from quality_pipeline.gate.versioning import versioned
from quality_pipeline.gate.waivers import content_of
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import TableSpec, shown
from quality_pipeline.project.sensitivity import Sensitivity
from quality_pipeline.project.source_files import refuse_if_touched
from quality_pipeline.results import CheckResult, Outcome, TableResult
from quality_pipeline.sources.rows import LOCATORS, Rows
from quality_pipeline.stores.marks import Marks
from quality_pipeline.stores.records import ABSENT, State, Version
from quality_pipeline.stores.store import QUARANTINE_PARTITION, Change, Slice, Store, Write, quarantine_name

PREVIEW_ROWS = 10


@dataclass(frozen=True)
class Attempt:
    """What came of one request. No failure of data, code or store is raised: `result` tells.

    version:   what is published once `change` is committed.
    has_candidate: rows were made and audited, even if they are the same as the published ones.
    preview:   the first rows that a batch adds to a growing table.
    exception: what the table's own code raised.
    rows, audit: the rows that came in and their audit. They can be read until the transaction ends.
    redactor:  what may be shown of those rows. `result` and `preview` have passed through it.
    state:     the records of the table or partition once `change` is committed.
    replaces_rows: published rows give way to other ones.
    """

    request: Request
    result: TableResult
    version: Version | None = None
    change: Change | None = None
    has_candidate: bool = False
    preview: list[dict[str, Any]] = field(default_factory=list)
    exception: BaseException | None = None
    rows: Rows | None = None
    audit: Audit | None = None
    redactor: Redactor = HIDE_ALL
    replaces_rows: bool = False
    state: State | None = None


def attempt(request: Request, decision: Decision, reader: Reader, kind: type[Gate] | None = None) -> Attempt:
    """Carry out a decision, short of changing the store. A table that grows has a `kind` of gate of its own."""
    gate = (kind or Gate)(request, decision, reader)
    try:
        done = gate.run()
        states = (state for state in (done.change.states if done.change else ()) if state.partition == request.key)
        state = next(states, decision.state)
        result = replace(done.result, override=state.result.override) if state.result else done.result
        return replace(done, result=result, redactor=gate.redactor, state=state)
    except (OwnCodeError, QualityPipelineError) as error:
        return crashed(request, error, decision.reason, gate.redactor)


def inspect(request: Request, store: Store) -> Attempt:
    """Run the table's checks on what readers see. Nothing is recorded, so a standing rejection stays."""
    start = time.perf_counter()
    try:
        with reading(store, request.table.contract.timezone) as reader:
            state = reader.state(request.table.name, request.key)
            standing = f"its latest candidate was {state.attempt.outcome}" if state.failed and state.attempt else ""
            decision = Decision("inspect", standing, state, closed=bool(state.version and state.version.absent))
            found = attempt(request, decision, reader)
    except QualityPipelineError as error:
        found = crashed(request, error)
    return replace(found, result=replace(found.result, seconds=time.perf_counter() - start))


def crashed(request: Request, error: Exception, reason: str = "", redactor: Redactor | None = None) -> Attempt:
    redactor = redactor or Sensitivity(request.project).redactor(request.table)
    own_fault = isinstance(error, OwnCodeError)
    result = replace(result_of(request, "crashed", reason), error=redactor.error(error), own_fault=own_fault)
    return Attempt(request, result, exception=error.__cause__ if own_fault else None, redactor=redactor)


def result_of(request: Request, outcome: Outcome, reason: str, found: Audit | None = None) -> TableResult:
    table = request.table
    result = TableResult(
        table=table.name, partition=request.key, outcome=outcome, reason=reason, file=shown(table.file)
    )
    return replace(result, rows=found.rows, quarantined=found.quarantined, checks=found.checks) if found else result


def preview_of(
    table: TableSpec, engine: Engine, rows: Relation, redactor: Redactor, checks: Sequence[CheckResult]
) -> list[dict[str, Any]]:
    """The first of a table's accepted rows, as they may be shown after these `checks`."""
    quarantining = {rule.name for rule in table.rules if rule.on_failure == "quarantine"}
    return redactor.rows(first_rows(engine, rows, PREVIEW_ROWS), [c for c in checks if c.name not in quarantining])


class Gate:
    """One attempt at a table that is replaced whole, or a partition at a time."""

    def __init__(self, request: Request, decision: Decision, reader: Reader) -> None:
        self.request, self.reader, self._stored = request, reader, decision.state
        self.redactor = reader.redactor(request.project, request.table)
        self.decision = replace(decision, state=decision.state.redacted(self.redactor))

    def run(self) -> Attempt:
        request, decision, version = self.request, self.decision, self.decision.state.version
        nothing = Attempt(request, replace(decision.result, file=shown(request.table.file)), version)
        if decision.action == "block":
            return nothing
        if decision.action == "skip":
            redacted = [] if decision.state == self._stored else [decision.state]
            states = [*redacted, *lift_marks(request, decision, self.reader)]
            return replace(nothing, change=Change(states=states) if states else None)
        if decision.action == "touch":
            state = replace(decision.state, version=confirmed(request, decision, self.reader))
            return replace(nothing, change=Change(states=with_whole_table(request, self.reader, state)))
        if decision.action == "close":
            return self._close()
        if decision.earlier:
            refuse_unsafe_target(request, self.reader)
            rows, found = audit_earlier(request, self.reader, decision.earlier)
            self.redactor = found.redactor
            return self._verdict(rows, found)
        if decision.action == "inspect" or request.table.contract.external:
            # Rows that readers already see cannot be set aside, so a rule that would do that blocks.
            rows, found = self._audit_published([rule.without_quarantine() for rule in request.table.contract.rules])
            outcome: Outcome = "checked" if found.passed or decision.action == "inspect" else "rejected"
            result = replace(self._result(outcome, found), audited="published")
            return replace(self._recorded(result, version, found), rows=rows)
        return (decision.action != "build" and self._audit_again()) or self._build()

    def _close(self) -> Attempt:
        """Only a rollback closes a partition that has rows, and it takes them away."""
        request, decision, name = self.request, self.decision, self.request.table.name
        absent = replace(ABSENT, published_at=request.now.isoformat())
        if not request.undo or not decision.state.holds_rows or not request.key:
            return self._recorded(replace(self._result("published"), rows=0), absent)
        done = self._recorded(replace(self._result("published"), rows=0), self._without_rows(absent))
        part = slice_of(request, self.reader.rows(TableInput.of(request.table, request.window)))
        assert done.change and part
        aside = Slice(part.key, QUARANTINE_PARTITION, part.key)
        change = replace(done.change, writes=[Write(name, None, part), Write(quarantine_name(name), None, aside)])
        return replace(done, change=versioned(change, request, decision, self.reader), replaces_rows=True)

    def _without_rows(self, absent: Version) -> Version:
        """A closed partition's version, which remembers the source that it stays closed for."""
        decision, pipeline = self.decision, self.request.table.pipeline
        return replace(absent, checksum=0, pipeline=pipeline, fingerprint=decision.fingerprint, files=decision.stamps)

    def _audit_again(self) -> Attempt | None:
        """None if the rules would now quarantine published rows, which only a build can do."""
        decision, table, version = self.decision, self.request.table, self.decision.state.version
        rules = [rule for rule in table.contract.rules if decision.action == "audit" or sees_whole_table(rule)]
        _, found = self._audit_published([rule.without_quarantine() for rule in rules] if decision.kept else rules)
        if found.quarantined or not version:
            return None
        checks = {check.name: check for check in (*decision.result.checks, *found.checks)}
        version = confirmed(self.request, decision, self.reader) if found.passed else version
        result = replace(
            self._result("unchanged" if found.passed else "rejected"),
            audited="published",
            rows=version.rows + version.quarantined,
            quarantined=version.quarantined,
            checks=[checks[rule.name] for rule in table.rules],
        )
        return self._recorded(result, version, found)

    def _build(self) -> Attempt:
        request, decision = self.request, self.decision
        refuse_unsafe_target(request, self.reader)
        rows = candidates.first(self._candidate(), request.limit)
        columns = [name for name in rows.relation.columns if name not in LOCATORS]
        self.redactor = self.reader.redactor(request.project, request.table, Marks(columns, rows.sensitive))
        found = audit_table(request, self.reader, rows, self.redactor, closed=decision.closed)
        if self._was_pruned(found):
            return self._keep("its source has fewer rows now; the published ones stay until --partition or --force")
        if self._was_rolled_back(found):
            return self._keep(str(decision.state.rollback))
        return self._verdict(rows, found)

    def _keep(self, reason: str) -> Attempt:
        """Turn the candidate down, and judge the published rows instead."""
        self.decision = replace(self._verified(), action="audit", reason=reason, kept=True)
        if (version := self.decision.state.version) and version.absent:
            return self._recorded(replace(self._result("unchanged"), rows=0), self._without_rows(version))
        return self.run()

    def _verdict(self, rows: Rows, found: Audit) -> Attempt:
        request = self.request
        if not rows.origin and (found.quarantined or not found.passed):  # no query can reach the rows at fault
            found = replace(found, checks=[c if c.rule == "sql" else replace(c, sql=None) for c in found.checks])
        if not found.passed:
            done = self._rejected(found)
        elif request.window and not slice_of(request, found.accepted):  # empty, and without its columns
            raise OwnCodeError(f"{request.table.name} has no column to partition by. Return it even with no rows.")
        else:
            done = self._accepted(rows, found)
        return replace(done, has_candidate=True, rows=rows, audit=found)

    def _rejected(self, found: Audit) -> Attempt:
        """A candidate with the very rows that are published holds nothing back: readers see what failed."""
        state, content, before = self.decision.state, content_of(found), self.decision.state.attempt
        result = self._result("rejected", found)
        seen = state.holds_rows and not self._verified().altered and self.reader.exists(state.table, state.partition)
        if seen and state.version and content and content == state.version.content:
            result = replace(result, audited="published")
        elif seen and before:
            failed = [check.name for check in before.failures]
            result = replace(result, standing=failed if before.audited == "published" else before.standing)
        return self._recorded(result, state.version, found, content)

    def _verified(self) -> Decision:
        """The decision, now sure to say whether the published rows were altered."""
        if self.decision.altered is None:
            altered = integrity.altered(self.reader, self.request.table, [self._stored])
            self.decision = replace(self.decision, altered=bool(altered))
        return self.decision

    def _was_rolled_back(self, found: Audit) -> bool:
        """Whether the candidate has rows that a rollback took away, and what it put in their place is still there."""
        state = self.decision.state
        if not state.rollback or not state.version or self.request.flags.force:
            return False
        stands = state.version.absent or self.reader.exists(state.table, state.partition)
        return stands and content_of(found) in state.rollback.contents

    def _was_pruned(self, found: Audit) -> bool:
        """Whether a database has lost rows of a partition that has ended. The store may have their only copy."""
        request, state = self.request, self.decision.state
        if not isinstance(request.table.contract.source, TableSource) or request.flags.force or request.flags.refetch:
            return False
        version = state.version or Version()
        held = request.has_ended(version) and self.reader.exists(state.table, state.partition)
        return held and found.rows < version.rows + version.quarantined and not self._verified().altered

    def _candidate(self) -> Rows:
        request, body, transaction = self.request, self.request.table.body, self.reader.transaction
        if request.override:
            return request.override(self.reader)
        if not body:
            return candidates.from_source(request, self.decision, self.reader)
        if not isinstance(body, Function):
            return candidates.from_query(request, self.reader, self.redactor)
        given = candidates.function_arguments(body, request, self.reader)
        if not takes_handle(body):
            transaction.pause()  # the function may run long, or open the store itself
        frame = candidates.call(request, given, self.decision.state.version, self.redactor)
        del given
        self.reader = Reader(transaction)
        return replace(candidates.from_frame(frame, request, self.reader), origin=None)  # no query can reach a frame

    def _accepted(self, rows: Rows, found: Audit) -> Attempt:
        request, decision, result = self.request, self.decision, self._result("published", found)
        version = new_version(request, decision, found)
        from_files = isinstance(request.table.contract.source, FileSource) and not decision.earlier
        stamps = decision.stamps if from_files else {}
        changed = version.content != (decision.state.version or Version()).content
        change = Change(
            writes_of(request, found, verbatim_file(request, decision, rows, found) if from_files else None),
            with_whole_table(request, self.reader, attempted(request, decision.state, result, version, self.redactor)),
            history_of(request, result, found, new_rows=changed),
            [lambda: refuse_if_touched(stamps)],
        )
        change = versioned(change, request, self._verified() if changed else decision, self.reader)
        return Attempt(request, result, version, change, replaces_rows=changed and decision.state.holds_rows)

    def _audit_published(self, rules: list[Rule]) -> tuple[Rows, Audit]:
        request, reader = self.request, self.reader
        source = TableInput.of(request.table, request.window)
        if request.table.contract.external:
            rows = candidates.first(reader.raw(source), request.limit)
            columns = [name for name in rows.relation.columns if name not in LOCATORS]
            marks = replace(reader.marks(request.table), columns=columns)
            self.redactor = reader.redactor(request.project, request.table, marks)
        else:
            relation = reader.rows(source)
            rows = Rows(reader.engine, relation, origin=relation.sql)
        return rows, audit_table(request, reader, rows, self.redactor, closed=self.decision.closed, rules=rules)

    def _result(self, outcome: Outcome, found: Audit | None = None) -> TableResult:
        return result_of(self.request, outcome, self.decision.reason, found)

    def _recorded(
        self, result: TableResult, version: Version | None, found: Audit | None = None, content: str | None = None
    ) -> Attempt:
        """An attempt that changes no rows. `content` is that of the audited rows, if it is known."""
        state = attempted(self.request, self.decision.state, result, version, self.redactor)
        if content is None:
            content = content_of(found) if found and result.outcome == "rejected" else ""
        state = replace(state, rejected_content=content)
        external = self.request.table.contract.external
        states = [state] if external else with_whole_table(self.request, self.reader, state)
        change = Change(states=states, history=history_of(self.request, result, found))
        return Attempt(self.request, result, version, change, audit=found)
