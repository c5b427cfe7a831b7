"""Whether the `fresh` rules of a published table still hold."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta

from quality_pipeline.contracts.table_rules import Fresh
from quality_pipeline.gate.gate import inspect
from quality_pipeline.gate.request import Request
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.stores.records import State
from quality_pipeline.stores.store import Store


def stale_checks(
    project: Project, table: TableSpec, states: Mapping[str | None, State], store: Store, now: datetime
) -> list[str] | None:
    """The names of the rules that no longer hold, or None if that cannot be told. No other check is run.

    A partitioned table is as fresh as its last partition, measured from now rather than from that partition's end:
    otherwise a feed that stops would never go stale.
    """
    rules, partitions = [rule for rule in table.contract.rules if isinstance(rule, Fresh)], table.contract.partitions
    built = {key: state for key, state in states.items() if state.version or table.contract.external}
    key = max(filter(None, built), default=None)
    if not rules or key not in built or (partitions and not key):
        return []
    if (version := built[key].version) and version.absent:
        return []
    overdue = timedelta()
    if partitions and key:
        try:
            window = partitions.window(key)
        except ValueError:  # the contract's range has changed
            return None
        until = min(now, partitions.containing(partitions.last).end) if partitions.last else now
        overdue = max(overdue, until - window.end)
    contract = copy(table.contract)
    contract.rules = tuple(replace(rule, within=rule.within - overdue) for rule in rules)
    result = inspect(Request(project, replace(table, contract=contract, checks=()), key, now=now), store).result
    if result.outcome == "crashed" or any(check.status == "error" for check in result.checks):
        return None
    return [check.name for check in result.checks if check.status != "passed"]
