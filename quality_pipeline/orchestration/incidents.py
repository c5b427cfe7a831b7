"""What is wrong with a project right now, by its store's records and its jobs' runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import dagster as dg

from quality_pipeline.gate.waves import States
from quality_pipeline.orchestration.settings import run_link
from quality_pipeline.reports.alerts import Alert, of_result
from quality_pipeline.stores.records import State

STORE = "The store"
UNREACHABLE = Alert(STORE, "cannot be read", ["The log of the alerts sensor has the cause."])


def of_tables(states: States, stale: Mapping[str, Sequence[str]], instance: dg.DagsterInstance) -> Iterator[Alert]:
    """A blocked table leaves no record, so only the cause is an incident."""
    for name, parts in states.items():
        told: set[str] = set()
        for state in (state for state in parts.values() if state.failed):
            assert state.attempt
            told.update(check.name for check in state.attempt.failures)
            yield of_result(state.attempt, link_of(state, instance))
        if checks := [check for check in stale.get(name, ()) if check not in told]:
            latest = max(parts.values(), key=lambda state: state.attempted_at)
            yield Alert(name, "is stale", [f"- {check}: failed" for check in checks], link_of(latest, instance))


def of_jobs(names: Iterable[str], instance: dg.DagsterInstance) -> Iterator[Alert]:
    """Jobs whose last run failed without a word from the gate: it was killed, or a resource did not start."""
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    for name in names:
        for run in instance.get_runs(dg.RunsFilter(job_name=name, statuses=ended), limit=1):
            if run.is_failure and not _explained(run, instance):
                tables = sorted(key.to_user_string() for key in run.asset_selection or ())
                details = ["The run ended without a verdict on its tables.", *filter(None, [", ".join(tables)])]
                yield Alert(f"Job {name}", "crashed", details, run_link(run.run_id))


def link_of(state: State | None, instance: dg.DagsterInstance) -> str | None:
    """The command line's runs are not in the UI."""
    return run_link(state.run_id) if state and state.run_id and instance.has_run(state.run_id) else None


def _explained(run: dg.DagsterRun, instance: dg.DagsterInstance) -> bool:
    """The gate fails a step with its outcome, and a check of a published table fails it by Dagster's own error."""
    records = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE).records
    failures = [record.event_log_entry.get_dagster_event().step_failure_data for record in records]
    return bool(failures) and all(
        (failure.user_failure_data and "outcome" in failure.user_failure_data.metadata)
        or (failure.error and failure.error.cls_name == "DagsterAssetCheckFailedError")
        for failure in failures
    )
