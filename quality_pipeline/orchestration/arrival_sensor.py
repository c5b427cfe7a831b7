"""The sensor that builds a table when its source file arrives, or when a table that it reads was built."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.gate.content import digest
from quality_pipeline.orchestration import settings
from quality_pipeline.orchestration.jobs import MAX_RUNS, Pipeline, impatient_store
from quality_pipeline.orchestration.lost_runs import fail_lost_runs, needs_retry
from quality_pipeline.orchestration.naming import STORE_KEY
from quality_pipeline.orchestration.open_partition import ended_unseen
from quality_pipeline.planning.arrivals import ArrivalCursor, arrivals
from quality_pipeline.planning.run_planning import Part, PlannedRun, RunPlanner, read_states
from quality_pipeline.planning.waiting import awaited, passed_over
from quality_pipeline.stores.waiting import StoreBusy

STORE_SECONDS = 2
MAX_NOTES = 5
_UNDER_WAY = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def arrival_sensor(pipeline: Pipeline, jobs: Sequence[Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{pipeline.name}_arrivals",
        description=f"Builds a table of {pipeline.name} when its source file or an input is new, then its downstream.",
        jobs=jobs,
        minimum_interval_seconds=settings.sensor_seconds(),
        required_resource_keys={STORE_KEY},
        default_status=settings.sensor_status(),
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        fail_lost_runs(context)
        for name in pipeline.job_names.values():
            if context.instance.get_run_ids(dg.RunsFilter(job_name=name, statuses=_UNDER_WAY), limit=1):
                return dg.SkipReason(f"A run of {name} is under way.")
        try:
            return _tick(pipeline, context)
        except StoreBusy:
            return dg.SkipReason("The store is in use.")

    return sensor


@shared_listings()
def _tick(pipeline: Pipeline, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    stored = json.loads(context.cursor or "{}")
    cursor, store = ArrivalCursor(**stored.get("files", {})), impatient_store(context, STORE_SECONDS)
    planner = RunPlanner(pipeline.project, store, read_states(pipeline.project, store), datetime.now(UTC))
    arrived = arrivals(planner, cursor, settings.quiet_seconds())
    behind, ended = planner.behind(), stored.get("ended", planner.now.isoformat())
    unseen = ended_unseen(planner, context.instance, datetime.fromisoformat(ended))
    # A run that dies leaves all this as it was, and so is not started again and again. A lost one is, once.
    situation = digest(
        [(part.label, status) for part, status in arrived.items()],
        [part.label for part in (*behind, *unseen)],
        sorted(state.attempted_at for states in planner.states.values() for state in states.values()),
        needs_retry(context.instance, pipeline.job_names.values()),
    )
    runs: list[PlannedRun] = []
    if situation != stored.get("situation"):
        wanted = [*arrived, *unseen, *planner.waiting_for(cursor.offer(arrived)), *planner.outdated(behind)]
        runs = planner.runs(wanted, list(pipeline.job_names))[:MAX_RUNS]
    for part in (part for run in runs for part in run.parts if part in arrived):
        cursor.launch(planner.state(part), arrived[part])
    kept = {"files": asdict(cursor), "situation": situation, "ended": ended if runs else planner.now.isoformat()}
    return dg.SensorResult(
        run_requests=pipeline.requests(runs, planner.now),
        skip_reason=None if runs else _why_idle(planner, behind),
        cursor=json.dumps(kept, separators=(",", ":")),
    )


def _why_idle(planner: RunPlanner, behind: Sequence[Part]) -> str:
    notes = [*passed_over(planner.project, planner.now), *awaited(planner, settings.quiet_seconds(), behind)]
    more = [f"And {len(notes) - MAX_NOTES} more."] if len(notes) > MAX_NOTES else []
    return " ".join(["Nothing new can be built.", *map(str, notes[:MAX_NOTES]), *more])
