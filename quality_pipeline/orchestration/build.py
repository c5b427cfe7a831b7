"""Building a selection of assets in this process.

Gated tables and exports go straight to the runner. A partition's steps become a Dagster run only if some need one:
the users' own assets and asset checks, and functions that take a context or a resource.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain, groupby, islice, takewhile, tee
from typing import TYPE_CHECKING

from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.errors import ProjectError
from quality_pipeline.gate.request import Flags
from quality_pipeline.orchestration.code_location import CodeLocation
from quality_pipeline.orchestration.direct_invocation import completed
from quality_pipeline.orchestration.keys import Key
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
from quality_pipeline.results import TableResult
from quality_pipeline.runner.batches import BatchLimits
from quality_pipeline.runner.export import exports_of, plan_export, run_export
from quality_pipeline.runner.groups import Scope
from quality_pipeline.runner.housekeeping import tidy
from quality_pipeline.runner.jobs import Footprint, predecessors, side_by_side
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.kept_open import keeping_open
from quality_pipeline.stores.store import Store

if TYPE_CHECKING:
    from quality_pipeline.orchestration.dagster_run import DagsterRuns


def run_build(
    code: CodeLocation, options: BuildOptions, observer: Observer | None = None, store: Store | None = None
) -> list[TableResult]:
    """A result for every selected table and partition, in build order. `store` stands in for the location's own."""
    results = _Build(code, options, Runner(store or store_for(code, options, observer), observer)).run()
    if not store and any(result.outcome != "crashed" for result in results):  # else the store may be out of reach
        tidy(code.projects, code.store(observer), options.now)
    return results


def forecast(code: CodeLocation, options: BuildOptions) -> list[Decision]:
    """What `run_build` would do with each gated table, partition and export."""
    steps = [step for batch in batches(code, options) for step in batch]
    refuse_unknown_config(code, options, [step for step in steps if step.request and step.request.config])
    requests, planned = [step.request for step in steps if step.request], PlannedStates()
    store = store_for(code, options)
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
        for project in code.projects
        for table in project.tables.values()
        for export in exports_of(table)
    )
    chosen = {step.name for step in steps}
    return decisions + [plan_export(project, each, store, planned) for project, each in exports if each.label in chosen]


class _Build:
    """One build of a code location, a batch of steps at a time."""

    def __init__(self, code: CodeLocation, options: BuildOptions, runner: Runner) -> None:
        self._code, self._options, self._runner = code, options, runner
        self._results, self._report = self._runner.results, self._runner.report
        self._names: dict[Key, str] = {}
        self._at_once = options.jobs if runner.store.capabilities.concurrent_builds else 1
        if self._at_once < options.jobs:
            runner.observer.waiting("This kind of store builds one table at a time, so --jobs has no effect.")

    def run(self) -> list[TableResult]:
        work = batches(self._code, self._options)
        steps = [step for batch in work for step in batch]
        self._names = {step.key: step.name for step in steps}
        # A file may be the work of one of the user's own assets, which has yet to run.
        unforeseen = _following_own(steps)
        require_sources(step.request.table for step in steps if step.request and step not in unforeseen)
        refuse_unknown_config(self._code, self._options, steps)
        complete = partial(completed, resources=self._code.resources, run_config=self._options.run_config)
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
        work, keys = batches(self._code, self._options), set[Key]()
        for step in (step for batch in work for step in batch if step.name in tables or step.parents & keys):
            keys.add(step.key)
            if not self._results[step.name, step.partition].ok:
                del self._results[step.name, step.partition]
        return [[step for step in batch if step.key in keys] for batch in work]

    def _run_batch(self, batch: list[Step]) -> None:
        ours = {step: step.request for step in batch if step.request}
        foreseen = {name: dict(partitions) for name, partitions in self._runner.blocked.items()}
        for step in _following_own(batch):
            foreseen.setdefault(step.name, {})[step.partition] = "pending"
            del ours[step]
        decisions = dict(zip(ours, plan(ours.values(), self._runner.store, foreseen), strict=True))
        idle = {step for step, decision in decisions.items() if decision.action in ("skip", "block")}
        queue, quick = deque(batch), False
        for _, together in groupby(batch, lambda step: step.partition):
            todo = []
            for step in together:
                queue.popleft()
                if step in idle and not self._is_joint(step):
                    self._report(decisions[step].result)
                else:
                    todo.append(step)
            if self._options.preview or not any(map(self._needs_dagster, todo)):
                later = (step for step in queue if step not in idle or self._is_joint(step))
                self._run_directly(todo, later, in_order=quick)
                # Partitions of which several fit in a commit gain more by that than by running side by side.
                slowest = max((self._results[step.name, step.partition].seconds for step in todo), default=None)
                quick = quick if slowest is None else slowest < BatchLimits.seconds / 2
                continue
            if self._at_once > 1:
                todo = self._run_apart_from_dagster(todo)
            while todo:
                todo = self._run_steps(todo)

    def _is_joint(self, step: Step) -> bool:
        """Whether it was built in another table's commit, or its turn may build other tables."""
        return bool(step.request and (step.request.table.publish_with or step.request.place in self._runner.ahead))

    def _needs_dagster(self, step: Step) -> bool:
        asset = step.asset
        if asset.own_checks or not (asset.table or asset.export):
            return True
        return bool(asset.table and any(function.provided for function in asset.table[1].functions))

    def _run_directly(self, steps: list[Step], later: Iterable[Step] = (), *, in_order: bool = False) -> None:
        """The first few of the `later` steps may share a commit with these."""
        if self._at_once > 1 and steps[1:] and not in_order:
            side_by_side([*map(self._footprint, steps)], lambda at: self._take_turn(steps[at]), self._at_once)
            return
        for at, (step, rest) in enumerate(zip(steps, tee(later, len(steps)), strict=True), 1):
            self._take_turn(step, chain(islice(steps, at, None), rest))

    def _take_turn(self, step: Step, following: Iterable[Step] = ()) -> None:
        if step.request and not self._is_blocked(step):
            ready = takewhile(
                lambda s: s.request and not self._needs_dagster(s) and not self._failed_parent(s), following
            )
            with self._runner.scope.complete(step.request) as request:
                self._report(self._runner.build(request, (other.request for other in ready if other.request)).result)
        elif step.asset.export and not self._is_blocked(step):
            self._runner.observer.started(step.name)
            self._report(run_export(*step.asset.export, self._runner.store, self._options.flags))

    def _footprint(self, step: Step) -> Footprint:
        if step.asset.export:  # which locks its table
            writes = frozenset([step.name, step.asset.export[1].table.name])
            return Footprint(frozenset(), writes, calls_functions=False)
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
            self._dagster.execute(runnable, self._options)
        left = [step for step in runnable if (step.name, step.partition) not in self._results]
        if left and len(left) == len(runnable):
            raise ProjectError(f"Dagster did not run {left[0].name}.")
        return left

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

    @cached_property
    def _dagster(self) -> DagsterRuns:
        from quality_pipeline.orchestration.dagster_run import DagsterRuns

        return DagsterRuns(self._code.definitions, self._runner)


def _following_own(steps: Sequence[Step]) -> set[Step]:
    """The gated steps that directly follow one of the user's own assets among these."""
    own = {step.key for step in steps if not step.request}
    return {step for step in steps if step.request and not own.isdisjoint(step.parents)}
