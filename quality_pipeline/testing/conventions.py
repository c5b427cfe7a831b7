"""House rules for any `dg.Definitions`, as one test case for each rule and object."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from quality_pipeline.errors import QualityPipelineError, did_you_mean

__tracebackhide__ = True


@dataclass(frozen=True)
class Case:
    """One convention applied to one object. `fault` says how `subject` breaks `rule`, if it does."""

    rule: str
    subject: str
    fault: str | None

    @property
    def id(self) -> str:
        return f"{self.rule}-{self.subject}"

    def check(self) -> None:
        if self.fault:
            raise AssertionError(self.fault)


def convention_tests(defs: dg.Definitions, **rules: Any) -> Callable[..., None]:
    """A parametrized test of `convention_cases`. Assign it to a name that starts with `test_`."""
    import pytest

    @pytest.mark.parametrize("case", convention_cases(defs, **rules), ids=lambda case: case.id)
    def test(case: Case) -> None:
        case.check()

    return test


def convention_cases(
    defs: dg.Definitions,
    *,
    timezones: bool | Collection[str] = True,
    job_descriptions: bool = True,
    resource_tags: bool | Callable[[str], str] = True,
    asset_checks: bool = True,
    untagged_resources: Collection[str] = ("io_manager",),
    exempt: Collection[str] = (),
) -> list[Case]:
    """Each rule is left out with False.

    `timezones` may list those that are allowed. `resource_tags` may be a function from a resource's key to the key of
    its tag. `exempt` names objects, or single cases by their id.
    """
    repository = defs.get_repository_def()
    # Dagster makes the jobs with these names by itself.
    jobs = [job for job in repository.get_all_jobs() if not job.name.startswith("__")]
    cases = []
    if timezones is not False:
        cases += [Case("timezone", each.name, _timezone(each, timezones)) for each in repository.schedule_defs]
    if job_descriptions:
        cases += [Case("description", job.name, _description(job)) for job in jobs]
    if resource_tags:
        cases += [Case("resource_tags", job.name, _tags(job, resource_tags, untagged_resources)) for job in jobs]
    if asset_checks:
        cases += _checks(defs.resolve_asset_graph())
    known = {name for case in cases for name in (case.id, case.subject)}
    for name in set(exempt) - known:
        raise QualityPipelineError(f"`exempt` names `{name}`, which no rule judges. {did_you_mean(name, known)}")
    return [case for case in cases if case.id not in exempt and case.subject not in exempt]


def _timezone(schedule: dg.ScheduleDefinition, allowed: bool | Collection[str]) -> str | None:
    zone = schedule.execution_timezone
    if not zone:
        return f"The schedule {schedule.name} has no timezone, so it ticks in UTC. Set its `execution_timezone`."
    allowed = [allowed] if isinstance(allowed, str) else allowed
    if not isinstance(allowed, bool) and zone not in allowed:
        return f"The schedule {schedule.name} runs in {zone}. Use one of: {', '.join(sorted(allowed))}."
    return None


def _description(job: dg.JobDefinition) -> str | None:
    if (job.description or "").strip():
        return None
    return f"The job {job.name} has no description. Give it a docstring, or `description=`."


def _tags(job: dg.JobDefinition, spelling: bool | Callable[[str], str], untagged: Collection[str]) -> str | None:
    tags = {**job.tags, **job.run_tags}
    tag_of = spelling if callable(spelling) else "resource/{}".format
    named = () if callable(spelling) else (*tags, *tags.values())
    used = sorted(set(job.required_resource_keys) - set(untagged))
    if absent := [key for key in used if tag_of(key) not in tags and key not in named]:
        fix = ", ".join(f'"{tag_of(key)}": "true"' for key in absent)
        return f"The job {job.name} is not tagged for the resources {', '.join(absent)}. Add tags={{{fix}}}."
    return None


def _checks(graph: Any) -> Iterator[Case]:
    checked = {check.asset_key for check in graph.asset_check_keys}
    # An export is a copy of a table that has passed its checks.
    for key in sorted(key for key in graph.materializable_asset_keys if "export" not in graph.get(key).metadata):
        name = key.to_user_string()
        fault = f"The asset {name} has no check. Make it a table with a contract, or add a @dg.asset_check."
        yield Case("has_check", name, None if key in checked else fault)
