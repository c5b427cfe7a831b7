"""A run of checks alone, which judges what is published."""

from dataclasses import replace

from quality_pipeline.condition import listed
from quality_pipeline.errors import ProjectError
from quality_pipeline.gate.gate import inspect
from quality_pipeline.gate.request import Request
from quality_pipeline.planning.planner import due_partitions, published_keys
from quality_pipeline.results import STATUSES, CheckResult, TableResult
from quality_pipeline.stores.store import Store


def inspect_published(request: Request, store: Store) -> TableResult:
    """The verdicts on one table or partition. Without a partition, each check's worst over all that are published."""
    table, partitions = request.table, request.table.contract.partitions
    if request.key or not partitions:
        return inspect(request, store).result
    if table.contract.external:
        keys = [window.key for window in due_partitions(request.project, table, request.now)]
    else:
        keys = sorted(key for key in published_keys(store)(table.name) if key and key in partitions)
    if not keys:
        raise ProjectError(f"{table.name} has no published partition to check. Materialize one first.")
    results = [inspect(replace(request, partition=key), store).result for key in keys]
    if crashed := next((result for result in results if result.outcome == "crashed"), None):
        return crashed
    verdicts: dict[str, dict[str, CheckResult]] = {}
    for key, result in zip(keys, results, strict=True):
        for check in result.checks:
            verdicts.setdefault(check.name, {})[key] = check
    rows = sum(result.rows or 0 for result in results)
    return replace(results[-1], partition=None, reason="", rows=rows, checks=[*map(_worst, verdicts.values())])


def _worst(checks: dict[str, CheckResult]) -> CheckResult:
    """That of the latest partition with the worst status, with the failing rows of them all."""
    status = min((check.status for check in checks.values()), key=STATUSES.index)
    *others, key = (key for key, check in checks.items() if check.status == status)
    counts = [check.failed_rows for check in checks.values() if check.failed_rows is not None]
    message = f"On {key}: {checks[key].message}" + (f". Also on {listed(others)}" if others else "")
    message = f"Holds in all {len(checks):,} published partitions" if status == "passed" else message
    return replace(checks[key], message=message, failed_rows=sum(counts) if counts else None)
