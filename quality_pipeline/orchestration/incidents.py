"""What to alert about: what is wrong with a project now, and the notices that owners have asked for."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

import dagster as dg

from quality_pipeline.condition import lapsed
from quality_pipeline.orchestration.keys import op_name
from quality_pipeline.orchestration.lost_runs import LOST_TAG
from quality_pipeline.orchestration.naming import asset_key
from quality_pipeline.orchestration.settings import run_link
from quality_pipeline.planning.run_planning import States
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.reports.alerts import Alert, notice, of_condition, of_result
from quality_pipeline.stores.records import State, Version

MAX_LOST_RUNS = 20
# By table and event: how many findings there were, and the time of the latest publish that had any.
Notified = dict[str, dict[str, tuple[int, str]]]


def of_tables(
    project: Project, states: States, stale: Mapping[str, Sequence[str]], instance: dg.DagsterInstance
) -> Iterator[Alert]:
    """A blocked table leaves no record, so only the cause is an incident."""
    for name, parts in states.items():
        notified: set[str] = set()
        ownership = project.tables[name].contract.ownership
        for state in (state for state in parts.values() if state.failed):
            assert state.attempt
            notified.update(check.name for check in state.attempt.failures)
            yield of_result(state.attempt, link_of(state, instance)).owned(ownership)
        if checks := [check for check in stale.get(name, ()) if check not in notified]:
            link = link_of(max(parts.values(), key=lambda state: state.attempted_at), instance)
            yield (
                of_condition(name, lapsed(checks), [f"- {check}: failed" for check in checks])
                .linked(link)
                .owned(ownership)
            )


def of_jobs(project: Project, names: Iterable[str], states: States, instance: dg.DagsterInstance) -> Iterator[Alert]:
    """Jobs whose last run failed and left no record of it: it was killed, say, or a resource did not start."""
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    for name in names:
        for record in instance.get_run_records(dg.RunsFilter(job_name=name, statuses=ended), limit=1):
            if record.dagster_run.is_failure and (tables := _without_verdict(project, record, states, instance)):
                yield _crashed(project, record.dagster_run, tables, f"ended without a verdict on {', '.join(tables)}")


def of_lost_runs(
    project: Project, names: Collection[str], notified: Collection[str], instance: dg.DagsterInstance
) -> dict[str, Alert | None]:
    """The latest lost runs by id, with an alert unless it is `notified`. A retry may have mended it before a tick."""
    since = datetime.now(UTC) - timedelta(days=1)
    wanted = dg.RunsFilter(tags={LOST_TAG: "true"}, statuses=[dg.DagsterRunStatus.FAILURE], updated_after=since)
    found: dict[str, Alert | None] = {}
    for run in instance.get_runs(wanted, limit=MAX_LOST_RUNS):
        tables = [table.name for table in _selected(project, run)]
        if tables and (run.asset_selection or run.job_name in names):
            alert = _crashed(project, run, tables, "lost its process, as when the code location is restarted")
            found[run.run_id] = None if run.run_id in notified else alert
    return found


def unreachable(project: Project) -> Alert:
    details = ["The log of the alerts sensor has the cause."]
    return Alert("The store", "cannot be read", details, owners=_owners(project, project.tables))


def _crashed(project: Project, run: dg.DagsterRun, tables: Iterable[str], how: str) -> Alert:
    link = run_link(run.run_id)
    return Alert(f"Job {run.job_name}", "crashed", [f"The run {how}."], link, owners=_owners(project, tables))


def _owners(project: Project, tables: Iterable[str]) -> list[str | None]:
    """A fault of the deployment goes to the common URLs too."""
    return list(dict.fromkeys([None, *(project.tables[name].contract.ownership.owner for name in tables)]))


def _selected(project: Project, run: dg.DagsterRun) -> list[TableSpec]:
    return [t for t in project.tables.values() if not run.asset_selection or asset_key(t) in run.asset_selection]


def link_of(state: State | None, instance: dg.DagsterInstance) -> str | None:
    """The command line's runs are not in the UI."""
    return run_link(state.run_id) if state and state.run_id and instance.has_run(state.run_id) else None


def _without_verdict(project: Project, record: dg.RunRecord, states: States, instance: dg.DagsterInstance) -> list[str]:
    """The tables that the run broke off at, unless the store has heard of them since it started."""
    run = record.dagster_run
    events = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE).records
    failures = [event.event_log_entry.get_dagster_event() for event in events]
    tables = _selected(project, run)
    if failures:
        steps = {failure.step_key for failure in failures if not _is_verdict(failure)}
        tables = [table for table in tables if op_name(table) in steps]
    since = datetime.fromtimestamp(record.start_time or record.create_timestamp.timestamp(), UTC).isoformat()
    keys = (None, run.tags.get("dagster/partition"))
    return sorted(
        table.name
        for table in tables
        if not any(state.attempted_at >= since for key in keys if (state := states[table.name].get(key)))
    )


def _is_verdict(failure: dg.DagsterEvent) -> bool:
    """The gate fails a step with its outcome. A published table's failed check does so by Dagster's own error."""
    data = failure.step_failure_data
    outcome = data.user_failure_data.metadata.get("outcome") if data.user_failure_data else None
    if outcome:
        return outcome.value != "crashed"
    return bool(data.error and data.error.cls_name == "DagsterAssetCheckFailedError")


def new_notices(project: Project, states: States, notified: Notified, instance: dg.DagsterInstance) -> Iterator[Alert]:
    """Those of rows that were published since, or of all if the same rows have more findings. `notified` is updated."""
    for name, table in project.tables.items():
        ownership, before = table.contract.ownership, notified.pop(name, {})
        for event in ownership.alert_on:
            found = [
                ((state.version or Version()).published_at, alert)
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
