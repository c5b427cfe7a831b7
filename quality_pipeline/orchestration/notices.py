"""The warnings and quarantined rows that owners have asked to hear of, each sent once."""

from __future__ import annotations

from collections.abc import Iterator

import dagster as dg

from quality_pipeline.orchestration.incidents import link_of
from quality_pipeline.planning.run_planning import States
from quality_pipeline.project.model import Project
from quality_pipeline.reports.alerts import Alert, notice
from quality_pipeline.stores.records import State

# By table and event: how many findings there were, and the time of the latest publish that had any.
Notified = dict[str, dict[str, tuple[int, str]]]


def new_notices(project: Project, states: States, notified: Notified, instance: dg.DagsterInstance) -> Iterator[Alert]:
    """Those of rows that were published since, or of all if the same rows have more findings. `notified` is updated."""
    for name, table in project.tables.items():
        ownership, before = table.contract.ownership, notified.pop(name, {})
        for event in ownership.alert_on:
            found = [
                (_published_at(state), alert)
                for state in states[name].values()
                if state.attempt and (alert := notice(state.attempt, event, ownership))
            ]
            count, latest = before.get(event, (0, ""))
            findings = sum(len(alert.details) for _, alert in found)
            notified.setdefault(name, {})[event] = findings, max([latest, *(at for at, _ in found)])
            new = [each for each in found if each[0] > latest] or (found if findings > count else [])
            by_label = {state.label: state for state in states[name].values()} if new else {}
            for _, alert in sorted(new, key=lambda each: (each[0], each[1].subject), reverse=True):
                yield alert.linked(link_of(by_label.get(alert.subject), instance))


def _published_at(state: State) -> str:
    return state.version.published_at if state.version else ""
