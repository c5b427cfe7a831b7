"""One attempt at a growing table: offer its batch, and give the change that publishes or rejects that."""

from __future__ import annotations

from dataclasses import replace

from quality_pipeline.gate.gate import Attempt, Gate, preview_of
from quality_pipeline.gate.growing.batches import Offer, offer
from quality_pipeline.gate.growing.growth import Growth
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.recording import attempted, history_of
from quality_pipeline.gate.request import Request
from quality_pipeline.gate.targets import refuse_unsafe_target
from quality_pipeline.gate.versioning import versioned
from quality_pipeline.project.source_files import refuse_if_touched
from quality_pipeline.sources.rows import Rows
from quality_pipeline.stores.records import Version
from quality_pipeline.stores.store import Change, is_hidden


class GrowingGate(Gate):
    """The gate of a table that grows. To judge its published rows again, it is offered an empty batch."""

    def run(self) -> Attempt:
        if self.decision.action not in ("build", "audit", "recheck"):
            return super().run()
        refuse_unsafe_target(self.request, self.reader)
        return self._grow(offer(self.request, self.decision, self.reader, self._batch))

    def _batch(self, request: Request) -> tuple[Rows, Reader]:
        self.request = request
        return self._candidate(), self.reader

    def _grow(self, offered: Offer) -> Attempt:
        request, decision = self.request, self.decision
        self.redactor = self.reader.redactor(request.project, request.table, offered.marks)
        growth = Growth(request, decision, offered, self.redactor)
        if growth.was_rolled_back and offered.rows:
            self.decision = replace(decision, reason=str(decision.state.rollback))
            return self._grow(Offer(offered.published))
        found = growth.found
        if found.passed:
            done = self._grown(growth, offered)
        else:  # a batch that would add no row is held back all the same
            done = (
                self._recorded(self._result("rejected", found), decision.state.version, found, growth.content)
                if found.rows
                else self._rejected(found)
            )
        return replace(done, has_candidate=bool(found.rows), rows=growth.rows, audit=found)

    def _grown(self, growth: Growth, offered: Offer) -> Attempt:
        """A batch that changes neither the table nor its quarantine leaves them `unchanged`."""
        request, decision, found = self.request, self.decision, growth.found
        version, writes, serial = growth.publish()
        changed = version.content != (decision.state.version or Version()).content
        result = self._result("unchanged" if all(is_hidden(write.table) for write in writes) else "published", found)
        result = result if found.rows else replace(result, audited="published")
        state = attempted(request, decision.state, result, version, self.redactor)
        stamps = offered.files.stamps if offered.files else {}
        change = Change(
            writes,
            [replace(state, serial=serial, rejected_content="")],
            history_of(request, result, found, new_rows=changed),
            [lambda: refuse_if_touched(stamps)],
        )
        return Attempt(
            request,
            result,
            version,
            versioned(change, request, decision, self.reader) if changed else change,
            preview=preview_of(request.table, found.engine, growth.added, self.redactor, found.checks),
            replaces_rows=changed and decision.state.holds_rows and (growth.removes or request.flags.full_refresh),
        )
