"""The Dagster runs of a build, in this process, for the steps that need one."""

from __future__ import annotations

import signal
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import dagster as dg

from quality_pipeline.errors import ProjectError
from quality_pipeline.orchestration import plain_assets
from quality_pipeline.orchestration.assets import as_failure
from quality_pipeline.orchestration.dagster_location import own_checks
from quality_pipeline.orchestration.naming import STORE_KEY, tags_of
from quality_pipeline.orchestration.open_partition import run_arguments
from quality_pipeline.orchestration.steps import (
    BuildOptions,
    Step,
)
from quality_pipeline.results import CheckResult, Status, TableResult
from quality_pipeline.runner.runner import Runner


class _RunnerIOManager(dg.IOManager):
    """The store's resource within a build's own Dagster runs, by which their steps share the build's runner."""

    def __init__(self, manager: Any, runner: Runner) -> None:
        self._manager, self._store, self.runner = manager, runner.store, lambda say: runner

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        self._manager.handle_output(context, obj)

    def load_input(self, context: dg.InputContext) -> Any:
        with as_failure():
            return plain_assets.load(context, self._store)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)


class DagsterRuns:
    """Runs of some definitions' steps, which share a build's runner."""

    def __init__(self, defs: dg.Definitions, runner: Runner) -> None:
        self._defs, self._runner, self._own_checks = defs, runner, own_checks(defs)
        self._results, self._report = runner.results, runner.report
        self._jobs: dict[frozenset[dg.AssetKey], dg.JobDefinition] = {}
        self._instance = dg.DagsterInstance.ephemeral()

    def execute(self, steps: Sequence[Step], options: BuildOptions) -> None:
        """Run one partition's steps. What becomes of them is reported to the runner."""
        ops = {step.asset.op for step in steps}
        config: dict[str, Any] = dict(options.run_config)
        config["ops"] = {op: values for op, values in config.get("ops", {}).items() if op in ops}
        config.setdefault("loggers", {"console": {"config": {"log_level": "CRITICAL"}}})
        window = next((step.request.window for step in steps if step.request), None)
        start = time.perf_counter()
        try:
            with passing_signals_on():
                run = self._job(frozenset(dg.AssetKey(step.key) for step in steps)).execute_in_process(
                    run_config=config,
                    instance=self._instance,
                    **run_arguments(steps[0].partition, window, options.now, tags_of(options.flags)),
                    raise_on_error=False,
                    resources={STORE_KEY: _RunnerIOManager((self._defs.resources or {})[STORE_KEY], self._runner)},
                )
        except dg.DagsterError as error:
            raise ProjectError(f"Dagster cannot start the run: {error}") from None
        self._report_others(steps, run, (time.perf_counter() - start) / len(steps))
        self._report_checks(steps, run)
        self._instance.delete_run(run.run_id)  # so that a long range does not slow down

    def _job(self, keys: frozenset[dg.AssetKey]) -> dg.JobDefinition:
        """Without the gate's asset checks: it runs them all the same, and logging each takes longer than the audit."""
        if keys not in self._jobs:
            checks = {check for check in self._own_checks if check.asset_key in keys}
            whole = self._defs.resolve_implicit_global_asset_job_def()
            self._jobs[keys] = whole.get_subset(asset_selection=keys, asset_check_selection=checks)
        return self._jobs[keys]

    def _report_checks(self, steps: Sequence[Step], run: dg.ExecuteInProcessResult) -> None:
        """The users' own asset checks, which run after their table is published."""
        names = {dg.AssetKey(step.key): step.name for step in steps}
        for found in run.get_asset_check_evaluations():
            place = (names[found.asset_key], steps[0].partition)
            status: Status = "passed" if found.passed else "warned" if found.severity.value == "WARN" else "failed"
            check = CheckResult(name=found.check_name, rule="python", status=status, message=found.description or "")
            if result := self._results.get(place):
                self._results[place] = replace(result, checks=[*result.checks, check])

    def _report_others(self, steps: Sequence[Step], run: dg.ExecuteInProcessResult, seconds: float) -> None:
        """Results for the users' own assets, and for steps that failed before reaching the gate."""
        failures = {event.step_key: event.step_failure_data.error for event in run.get_step_failure_events()}
        stopped = [e.event_specific_data for e in run.all_events if e.event_type_value == "RESOURCE_INIT_FAILURE"]
        made = {tuple(event.asset_key.path) for event in run.get_asset_materialization_events() if event.asset_key}
        for step in steps:
            result = TableResult(table=step.name, partition=step.partition, outcome="published", seconds=seconds)
            error = next((e for key, e in failures.items() if key and key.split(".")[0] == step.asset.op), None)
            error = error or (getattr(stopped[0], "error", None) if stopped else None)
            if (step.name, step.partition) in self._results:
                continue
            if error:
                message = (error.cause or error).message.strip()
                self._report(
                    replace(result, outcome="crashed", error=message, own_fault=not step.request and not stopped)
                )
            elif step.key in made or run.success:
                self._report(result if step.key in made else replace(result, outcome="unchanged"))


@contextmanager
def passing_signals_on() -> Iterator[None]:
    """Raise a signal again after the block. Dagster takes one for the end of a single run, or drops it.

    Dagster also leaves SIGTERM with the handler of SIGINT, which a script's background job ignores.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    listening, writing = socket.socketpair()
    with listening, writing:
        listening.setblocking(False)
        writing.setblocking(False)
        before, on_sigterm = signal.set_wakeup_fd(writing.fileno()), signal.getsignal(signal.SIGTERM)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL if on_sigterm is None else on_sigterm)
            signal.set_wakeup_fd(before)
            with suppress(BlockingIOError):
                for number in {*listening.recv(4096)} & {signal.SIGINT, signal.SIGTERM}:
                    signal.raise_signal(number)
