"""Removing a table that a pipeline has published, or only its earlier versions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from quality_pipeline.errors import StoreError, did_you_mean
from quality_pipeline.gate.inputs import Reader, TableInput, reading
from quality_pipeline.project.model import Project
from quality_pipeline.runner.overrides import own_table
from quality_pipeline.runner.references import children_of
from quality_pipeline.stores.store import Store, removal
from quality_pipeline.stores.transaction import Transaction
from quality_pipeline.stores.version_log import without_earlier


@dataclass(frozen=True)
class Dropped:
    """What a drop removes: so many published `rows`, or None if the table stays, and so many earlier `versions`."""

    table: str
    rows: int | None
    versions: int

    def __str__(self) -> str:
        earlier = f"{self.versions:,} earlier version{'' if self.versions == 1 else 's'}"
        return (
            f"{earlier} of {self.table}"
            if self.rows is None
            else f"{self.table}, with {self.rows:,} rows and {earlier}"
        )


def drop(
    projects: Sequence[Project],
    store: Store,
    name: str,
    *,
    versions_only: bool = False,
    confirm: Callable[[Dropped], None] = lambda dropped: None,
) -> Dropped:
    """The table need not be declared any more. `confirm` raises to call the drop off; nothing is locked meanwhile."""
    with reading(store) as reader:
        foreseen = _checked(projects, reader, name, versions_only)
    confirm(foreseen)
    children = [child.name for p in projects if name in p.tables for child, _ in children_of(p, p.tables[name])]
    with Transaction(store, [foreseen.table, *children]) as transaction:
        dropped = _checked(projects, Reader(transaction), name, versions_only)
        states = transaction.states(dropped.table).values()
        transaction.stage(without_earlier(states, lambda *_: True) if versions_only else removal(dropped.table, states))
        transaction.commit()
    return dropped


def _checked(projects: Sequence[Project], reader: Reader, name: str, versions_only: bool) -> Dropped:
    url, project = reader.transaction.store.url, next((each for each in projects if name in each.tables), None)
    name = own_table(project, name, reader).name if project else name
    whole = reader.state(name).version
    if not whole:
        if reader.exists(name):
            raise StoreError(f"{name} in {url} is not a table that a pipeline has published, so it is left alone.")
        raise StoreError(f"{url} has no table `{name}`. {did_you_mean(name, reader.session.tables())}")
    if whole.pipeline and whole.pipeline not in {table.pipeline for each in projects for table in each.tables.values()}:
        raise StoreError(f"{name} in {url} belongs to the pipeline `{whole.pipeline}`. Drop it from there.")
    if project and not versions_only and reader.exists(name):
        _refuse_to_orphan(project, name, reader)
    states = reader.states(name).values()
    rows = None if versions_only else sum(state.version.rows for state in states if state.version)
    return Dropped(name, rows, sum(len(state.log.earlier) for state in states))


def _refuse_to_orphan(project: Project, name: str, reader: Reader) -> None:
    for child, rule in children_of(project, project.tables[name]):
        if child.name == name or not reader.exists(child.name):
            continue
        rows = reader.rows(TableInput(child))
        keys = [f"t.{reader.engine.dialect.name(own)} IS NOT NULL" for own in map(rows.find, rule.parts) if own]
        if keys and (count := reader.engine.count(rows.where(" AND ".join(keys)))):
            raise StoreError(
                f"{count:,} published rows of {child.name} refer to {name}, and would have no parent. "
                f"Drop {child.name} first, or remove its rule {rule.name}."
            )
