"""Making an accepted candidate its table's next version."""

from __future__ import annotations

from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.stores.records import Publish
from quality_pipeline.stores.store import Change
from quality_pipeline.stores.version_log import numbered


def versioned(change: Change, request: Request, decision: Decision, reader: Reader) -> Change:
    """The change that publishes a table or partition, now also numbering it and keeping what it replaces."""
    name, keep = request.table.name, request.table.contract.keep_versions
    publish = Publish(at=request.now.isoformat(), cause=decision.reason)
    intact = decision.state.holds_rows and not decision.altered and reader.exists(name, request.key)
    return numbered(change, decision.state, reader.state(name), publish, keep, intact=intact)
