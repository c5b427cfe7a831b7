"""Building a selection of definitions in this process.

Gated tables go straight to the runner. A partition's steps become a Dagster run only if some need one: the users' own
assets and asset checks, and functions that take a context or a resource.
"""

from __future__ import annotations

import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, groupby, islice, takewhile, tee
from typing import Any

import dagster as dg

from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.errors import ProjectError
from quality_pipeline.gate.request import Flags
from quality_pipeline.orchestration import plain_assets
from quality_pipeline.orchestration.assets import as_failure
from quality_pipeline.orchestration.direct_invocation import completed
from quality_pipeline.orchestration.naming import STORE_KEY, gated, projects_of, store_of, tags_of
from quality_pipeline.orchestration.open_partition import run_arguments
from quality_pipeline.orchestration.steps import (
    BuildOptions,
    Step,
    batches,
    own_assets_first,
    refuse_unknown_config,
    store_for,
)
from quality_pipeline.planning.blocking import PlannedStates
from quality_pipeline.planning.decision import Decision
from quality_pipeline.planning.planner import plan, require_sources
from quality_pipeline.project.sensitivity import Sensitivity
from quality_pipeline.results import CheckResult, Status, TableResult
from quality_pipeline.runner.export import exports_of, plan_export
from quality_pipeline.runner.groups import Scope
from quality_pipeline.runner.housekeeping import tidy
from quality_pipeline.runner.jobs import Footprint, predecessors, side_by_side
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.kept_open import keeping_open
from quality_pipeline.stores.store import Store


def run_build(
    defs: dg.Definitions, options: BuildOptions, observer: Observer | None = None, store: Store | None = None
) -> list[TableResult]:
    """A result for every selected table and partition, in build order. `store` stands in for the definitions' own."""
    results = _Build(defs, options, Runner(store or store_for(defs, options, observer), observer)).run()
    if not store and any(result.outcome != "crashed" for result in results):  # else the store may be out of reach
        tidy(projects_of(defs), store_of(defs, observer), options.now)
    return results


def forecast(defs: dg.Definitions, options: BuildOptions) -> list[Decision]:
    """What `run_build` would do with each gated table, partition and export."""
    steps = [step for batch in batches(defs, options) for step in batch]
    refuse_unknown_config(defs, options, [step for step in steps if step.request and step.request.config])
    requests, planned = [step.request for step in steps if step.request], PlannedStates()
    store = store_for(defs, options)
    decisions = plan(requests, store, planned)
    if failed := [index for index, decision in enumerate(decisions) if decision.state.failed]:
        with store.session(read_only=True) as session:  # their evidence may be older than a `sensitive` mark
            sensitivity = cache(lambda project: Sensitivity.in_store(project, session))
            for index in failed:
                request, decision = requests[index], decisions[index]
                redactor = sensitivity(request.project).redactor(request.table)
                decisions[index] = replace(decision, state=decision.state.redacted(redactor))
    exports = (
        (project, export)
        for project in projects_of(defs)
        for table in project.tables.values()
        for export in exports_of(table)
    )
    chosen = {step.name for step in steps}
    return decisions + [plan_export(project, each, store, planned) for project, each in exports if each.label in chosen]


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


class _Build:
    """One build of some definitions, a batch of steps at a time."""

    def __init__(self, defs: dg.Definitions, options: BuildOptions, runner: Runner) -> None:
        self._defs, self._options, self._runner = defs, options, runner
        self._results, self._report = self._runner.results, self._runner.report
        others = (assets for assets in defs.resolve_asset_graph().assets_defs if not gated(assets))
        self._own_checks = {check for assets in others for check in assets.check_keys}
        self._names: dict[dg.AssetKey, str] = {}
        self._jobs: dict[frozenset[dg.AssetKey], dg.JobDefinition] = {}
        self._instance: dg.DagsterInstance | None = None
        self._at_once = options.jobs if runner.store.capabilities.concurrent_builds else 1
        if self._at_once < options.jobs:
            runner.observer.waiting("This kind of store builds one table at a time, so --jobs has no effect.")

    def run(self) -> list[TableResult]:
        work = batches(self._defs, self._options)
        steps = [step for batch in work for step in batch]
        self._names = {step.key: step.name for step in steps}
        # A file may be the work of one of the user's own assets, which has yet to run.
        require_sources(step.request.table for step in steps if step.request and not self._follows_own(step, steps))
        refuse_unknown_config(self._defs, self._options, steps)
        complete = partial(completed, resources=self._defs.resources or {}, run_config=self._options.run_config)
        self._runner.scope = Scope.of((step.request for step in steps if step.request), complete)
        work = own_assets_first(work) if self._options.flags.together else work
        self._runner.observer.planned(len(steps))
        while any(work):
            for batch in work:
                # One of the user's own assets may write to a bucket, so what follows it must list that again.
                with shared_listings() if all(step.request for step in batch) else nullcontext():
                    # Within a Dagster run, users' own steps and resources may need the store's file.
                    with nullcontext() if any(map(self._needs_dagster, batch)) else keeping_open():
                        self._run_batch(batch)
            self._runner.report_rest()
            again = self._runner.tables_to_repeat(step.request.table for step in steps if step.request)
            work = self._repeated(again) if again else []
        places = dict.fromkeys([*((step.name, step.partition) for step in steps), *self._results])
        return [self._results[place] for place in places]

    def _repeated(self, tables: set[str]) -> list[list[Step]]:
        """The steps of these tables and of what follows them, with nothing forced."""
        self._options = replace(self._options, flags=Flags(allow_stale=self._options.flags.allow_stale))
        work, keys = batches(self._defs, self._options), set[dg.AssetKey]()
        for step in (step for batch in work for step in batch if step.name in tables or step.parents & keys):
            keys.add(step.key)
            if not self._results[step.name, step.partition].ok:
                del self._results[step.name, step.partition]
        return [[step for step in batch if step.key in keys] for batch in work]

    def _run_batch(self, batch: list[Step]) -> None:
        ours = {step: step.request for step in batch if step.request}
        foreseen = {name: dict(partitions) for name, partitions in self._runner.blocked.items()}
        for step in [step for step in ours if self._follows_own(step, batch)]:
            foreseen.setdefault(step.name, {})[step.partition] = "pending"
            del ours[step]
        decisions = dict(zip(ours, plan(ours.values(), self._runner.store, foreseen), strict=True))
        idle = {step for step, decision in decisions.items() if decision.action in ("skip", "block")}
        queue = deque(batch)
        for _, together in groupby(batch, lambda step: step.partition):
            todo = []
            for step in together:
                queue.popleft()
                if step in idle and not self._is_joint(step):
                    self._report(decisions[step].result)
                else:
                    todo.append(step)
            if self._options.preview or not any(map(self._needs_dagster, todo)):
                self._run_directly(todo, (step for step in queue if step not in idle or self._is_joint(step)))
                continue
            if self._at_once > 1:
                todo = self._run_apart_from_dagster(todo)
            while todo:
                todo = self._run_steps(todo)

    def _is_joint(self, step: Step) -> bool:
        """Whether it was built in another table's commit, or its turn may build other tables."""
        return bool(step.request and (step.request.table.publish_with or step.request.place in self._runner.ahead))

    def _needs_dagster(self, step: Step) -> bool:
        if not step.request or any(function.provided for function in step.request.table.functions):
            return True
        return any(check.asset_key == step.key for check in self._own_checks)

    def _run_directly(self, steps: list[Step], later: Iterable[Step] = ()) -> None:
        """The first few of the `later` steps may share a commit with these."""
        if self._at_once > 1 and steps[1:]:
            side_by_side([*map(self._footprint, steps)], lambda at: self._take_turn(steps[at]), self._at_once)
            return
        for at, (step, rest) in enumerate(zip(steps, tee(later, len(steps)), strict=True), 1):
            self._take_turn(step, chain(islice(steps, at, None), rest))

    def _take_turn(self, step: Step, following: Iterable[Step] = ()) -> None:
        if step.request and not self._is_blocked(step):
            ready = takewhile(
                lambda other: not self._needs_dagster(other) and not self._failed_parent(other), following
            )
            with self._runner.scope.complete(step.request) as request:
                self._report(self._runner.build(request, (other.request for other in ready if other.request)).result)

    def _footprint(self, step: Step) -> Footprint:
        own = Footprint.of(step.request) if step.request else Footprint(frozenset(), frozenset([step.name]))
        return replace(own, reads=own.reads | {self._names[key] for key in step.parents if key in self._names})

    def _run_apart_from_dagster(self, steps: list[Step]) -> list[Step]:
        """Run the steps that can go before all that need Dagster, and give back the rest."""
        footprints, held = [*map(self._footprint, steps)], set[int]()
        in_dagster = {step.name for step in steps if self._needs_dagster(step)}
        for at, before in enumerate(predecessors(footprints)):
            if before & held or footprints[at].writes & in_dagster:
                held.add(at)
        self._run_directly([step for at, step in enumerate(steps) if at not in held])
        return [steps[at] for at in sorted(held)]

    def _run_steps(self, steps: list[Step]) -> list[Step]:
        """Run what can be, and give back the steps that Dagster skipped but may still run."""
        runnable = [step for step in steps if not self._is_blocked(step)]
        if runnable:
            self._execute(runnable)
        left = [step for step in runnable if (step.name, step.partition) not in self._results]
        if left and len(left) == len(runnable):
            raise ProjectError(f"Dagster did not run {left[0].name}.")
        return left

    def _follows_own(self, step: Step, steps: Sequence[Step]) -> bool:
        return bool(step.parents) and any(other.key in step.parents for other in steps if not other.request)

    def _is_blocked(self, step: Step) -> bool:
        """Whether a parent has failed in this build. If so, that is reported as the step's result."""
        if (step.name, step.partition) in self._runner.ahead or not (parent := self._failed_parent(step)):
            return False
        cause = f"{parent.label} {parent.failure_phrase}"
        self._report(TableResult(table=step.name, partition=step.partition, outcome="blocked", reason=cause))
        return True

    def _failed_parent(self, step: Step) -> TableResult | None:
        for parent in () if self._options.flags.allow_stale else sorted(step.parents):
            name = self._names.get(parent, "")
            # The gate judges its own inputs. Any other unpartitioned asset reads every partition.
            whole = not step.request and not step.partition
            for key in [key for key in self._results if key[0] == name] if whole else [(name, step.partition)]:
                if (result := self._results.get(key)) and not result.ok:
                    return result
        return None

    def _execute(self, steps: Sequence[Step]) -> None:
        ops = {step.op for step in steps}
        config: dict[str, Any] = dict(self._options.run_config)
        config["ops"] = {op: values for op, values in config.get("ops", {}).items() if op in ops}
        config.setdefault("loggers", {"console": {"config": {"log_level": "CRITICAL"}}})
        window = next((step.request.window for step in steps if step.request), None)
        self._instance = self._instance or dg.DagsterInstance.ephemeral()
        start = time.perf_counter()
        try:
            with passing_signals_on():
                run = self._job(frozenset(step.key for step in steps)).execute_in_process(
                    run_config=config,
                    instance=self._instance,
                    **run_arguments(steps[0].partition, window, self._options.now, tags_of(self._options.flags)),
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
        for found in run.get_asset_check_evaluations():
            place = (self._names[found.asset_key], steps[0].partition)
            status: Status = "passed" if found.passed else "warned" if found.severity.value == "WARN" else "failed"
            check = CheckResult(name=found.check_name, rule="python", status=status, message=found.description or "")
            if result := self._results.get(place):
                self._results[place] = replace(result, checks=[*result.checks, check])

    def _report_others(self, steps: Sequence[Step], run: dg.ExecuteInProcessResult, seconds: float) -> None:
        """Results for the users' own assets, and for steps that failed before reaching the gate."""
        failures = {event.step_key: event.step_failure_data.error for event in run.get_step_failure_events()}
        stopped = [e.event_specific_data for e in run.all_events if e.event_type_value == "RESOURCE_INIT_FAILURE"]
        made = {event.asset_key for event in run.get_asset_materialization_events()}
        for step in steps:
            result = TableResult(table=step.name, partition=step.partition, outcome="published", seconds=seconds)
            error = next((e for key, e in failures.items() if key and key.split(".")[0] == step.op), None)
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
    """Raise a signal again after the block. Dagster takes one for the end of a single run, or drops it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    listening, writing = socket.socketpair()
    with listening, writing:
        listening.setblocking(False)
        writing.setblocking(False)
        before = signal.set_wakeup_fd(writing.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
            with suppress(BlockingIOError):
                for number in {*listening.recv(4096)} & {signal.SIGINT, signal.SIGTERM}:
                    signal.raise_signal(number)
