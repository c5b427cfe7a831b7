"""Publishing an earlier version again, in one commit with all that was built from the table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from datetime import UTC, datetime

from quality_pipeline.errors import ProjectError, StoreError
from quality_pipeline.gate.earlier_rows import versions_of
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.inputs import Reader, reading
from quality_pipeline.gate.request import Flags, Request, Undo
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.results import TableResult
from quality_pipeline.runner.export import exports_of, run_export
from quality_pipeline.runner.groups import Completion
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.overrides import current_user, own_table, stated
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.store import Store


def roll_back(
    project: Project,
    store: Store,
    tables: Sequence[str],
    *,
    reason: str,
    to: int | None = None,
    partition: str | None = None,
    user: str | None = None,
    complete: Completion = nullcontext,
    observer: Observer | None = None,
) -> list[Attempt]:
    """Roll tables back to a version, by default each to its previous one. Unless all passes, nothing is changed.

    `complete` gives a request its run configuration and resources.
    """
    reason, now = stated(reason), datetime.now(UTC)
    if to is not None and tables[1:]:
        raise ProjectError("Each table has its own version numbers. Leave out --to, or name one table.")
    with reading(store) as reader:
        chosen = [own_table(project, name, reader) for name in tables]
        targets = {table.name: _target(reader, table, to, partition) for table in chosen}
        latest = {name: reader.state(name).last_number for name in targets}
        undo = Undo({name: number for name, (number, _) in targets.items()}, latest, reason, user or current_user())
        template = Request(project, chosen[0], flags=Flags(allow_stale=True), now=now, undo=undo)
        requests = list(_requests(template, {name: keys for name, (_, keys) in targets.items()}, reader))
    with ExitStack() as stack:
        try:
            requests = [stack.enter_context(complete(request)) for request in requests]
        except ProjectError as error:
            raise ProjectError(f"Nothing was rolled back, as a table cannot be built again. {error}") from None
        return Runner(store, observer).build_together(requests)


def results_with_exports(attempts: Sequence[Attempt], store: Store) -> list[TableResult]:
    """Write the exports of the tables that the attempts changed, and give their results after the attempts' own."""
    changed = {a.request.table: a.request.project for a in attempts if a.result.outcome == "published"}
    flags = Flags(allow_stale=True)
    return [attempt.result for attempt in attempts] + [
        run_export(project, export, store, flags) for table, project in changed.items() for export in exports_of(table)
    ]


def _target(reader: Reader, table: TableSpec, to: int | None, partition: str | None) -> tuple[int, list[str | None]]:
    """The version to go back to, and the partitions that were other then."""
    versions = versions_of(reader, table, partition)
    number = versions.previous() if to is None else to
    keys = [part.state.partition for part in versions.parts(number) if not part.is_current]
    if not keys:
        raise StoreError(f"{versions.label} already has the rows of version {number}. There is nothing to roll back.")
    return number, keys


def _requests(template: Request, targets: Mapping[str, Sequence[str | None]], reader: Reader) -> Iterator[Request]:
    """Those for the targets, and for each published table or partition that reads one or refers to it, in order."""
    changing: dict[str, set[str | None]] = {}
    for table in template.project.tables.values():
        keys = list(targets.get(table.name, ()))
        for index, key in enumerate(keys):
            later = tuple(filter(None, keys[index + 1 :]))
            yield replace(template, table=table, partition=key, replaced_later=later)
        partitions = table.contract.partitions
        if changing.keys() & set(table.dependencies) and not table.contract.external and not reader.other_owner(table):
            for key, state in sorted(reader.states(table.name).items(), key=lambda item: item[0] or ""):
                declared = key is not None and key in partitions if partitions else key is None
                if key in keys or not declared or not state.version:
                    continue
                request = replace(template, table=table, partition=key)
                inputs, *for_checks = request.inputs()
                # A table that has failed for reasons of its own, and was not built from these rows, is no obstacle.
                sources = [*inputs, *(source for group in for_checks for source in group if not state.failed)]
                read = ((source.keys, changing.get(source.table.name)) for source in sources)
                if any(changed and (wanted is None or changed.intersection(wanted)) for wanted, changed in read):
                    keys.append(key)
                    yield request
        if keys:
            changing[table.name] = set(keys)
