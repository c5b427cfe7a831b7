"""Failing the runs whose process has gone, as when the code location is restarted under them.

Dagster's default launcher never looks at its workers again, so such a run would stay started and hold up the queue.
That launcher starts workers where the sensors run, so a sensor can see whether one is still there.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable

import dagster as dg
import psutil

from quality_pipeline.orchestration.naming import TAG_PREFIX

LOST_TAG = TAG_PREFIX + "lost"
# Only the default launcher sets this one.
_LAUNCHED_HERE_TAG = ".dagster/grpc_info"
# A process's start time is known to about a second.
_CLOCK_SECONDS = 2
# A code location's sensors tick in threads of one process.
_turn = threading.Lock()


def fail_lost_runs(context: dg.SensorEvaluationContext) -> None:
    """Those of this code location, whatever their job: any of them may hold the store's place in the queue."""
    instance, here = context.instance, context.code_location_origin
    started = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING])
    with _turn:
        for run in instance.get_runs(started) if here else ():
            origin = run.remote_job_origin and run.remote_job_origin.repository_origin.code_location_origin
            if origin != here or _LAUNCHED_HERE_TAG not in run.tags or _has_worker(run, instance):
                continue
            # It may have ended by itself since it was listed.
            if not (run := instance.get_run_by_id(run.run_id) or run).is_finished:
                if run.status == dg.DagsterRunStatus.CANCELING:
                    instance.report_run_canceled(run)
                    continue
                instance.add_run_tags(run.run_id, {LOST_TAG: "true"})
                instance.report_run_failed(run, "The run's process has gone. Was the code location restarted?")


def needs_retry(instance: dg.DagsterInstance, job_names: Iterable[str]) -> bool:
    """Whether the last run of one of these jobs was lost. Dagster's own retry may be off, or may miss it."""
    last = (run for name in job_names for run in instance.get_runs(dg.RunsFilter(job_name=name), limit=1))
    return any(LOST_TAG in run.tags and run.is_failure for run in last)


def _has_worker(run: dg.DagsterRun, instance: dg.DagsterInstance) -> bool:
    """A process that is younger than the run has merely been given the same number."""
    starts = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.RUN_START).records
    if not starts or not (pid := starts[-1].event_log_entry.get_dagster_event().pid):
        return True
    try:
        worker = psutil.Process(pid)
        is_older: bool = worker.create_time() <= starts[-1].timestamp + _CLOCK_SECONDS
        return is_older and worker.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
