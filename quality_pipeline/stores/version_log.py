"""Writing a table's version log: the number that a publish gets, the rows that it keeps, and when those expire."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

from quality_pipeline.stores.records import VERSION_RETENTION, EarlierVersion, Publish, State, Version
from quality_pipeline.stores.store import Change, Store, kept_name, quarantine_name
from quality_pipeline.stores.transaction import Transaction


def numbered(change: Change, before: State, whole: State, publish: Publish, keep: int, *, intact: bool) -> Change:
    """A change that writes one table or partition, with the version that it makes unless the rows stay the same.

    `before` is the state of what it writes and `whole` that of its table. The replaced rows are kept if they are
    `intact`, beside earlier ones up to `keep` in all.
    """
    states = {state.partition: state for state in change.states}
    after, old = states[before.partition], before.version or Version()
    assert after.version
    if after.version.content == old.content:
        states[before.partition] = replace(after, log=replace(before.log, current=before.publish))
        return replace(change, states=list(states.values()))

    publish = replace(publish, number=whole.last_number + 1)
    replaced = _replaced(before, publish) if keep and (intact or old.absent) else None
    if replaced:  # a quarantine that only gains rows has the earlier ones still
        written = {write.table: write.patch is not None for write in change.writes}
        aside = None if written.get(quarantine_name(before.table), True) else replaced.quarantine_in
        replaced = replace(replaced, patched=written.get(before.table, False), quarantine_in=aside)
    known = [*filter(None, [replaced]), *before.log.earlier]
    earlier = [each for each in known[:keep] if not each.has_expired(datetime.fromisoformat(publish.at))]
    first = before.log.first if before.publish or before.log.current else publish.number
    states[before.partition] = replace(after, log=replace(before.log, current=publish, earlier=earlier, first=first))
    table = states.get(None, whole)
    kept_since = whole.log.kept_since or (publish.at if earlier else "")
    states[None] = replace(table, log=replace(table.log, last=publish.number, kept_since=kept_since))

    names = {before.table: replaced.rows_in, quarantine_name(before.table): replaced.quarantine_in} if replaced else {}
    return replace(
        change,
        writes=[replace(write, keep_as=names.get(write.table)) for write in change.writes],
        states=list(states.values()),
        drops=[*change.drops, *(name for each in known if each not in earlier for name in each.tables)],
    )


def without_earlier(states: Iterable[State], unwanted: Callable[[State, EarlierVersion], bool]) -> Change:
    """The change that removes some earlier versions of a table, given all of its states."""
    changed: dict[str | None, State] = {}
    drops: list[str] = []
    times: list[str] = []
    for state in states:
        kept = [earlier for earlier in state.log.earlier if not unwanted(state, earlier)]
        drops += [name for earlier in state.log.earlier if earlier not in kept for name in earlier.tables]
        times += [earlier.replaced_at for earlier in kept]
        if kept != state.log.earlier or not state.partition:
            changed[state.partition] = replace(state, log=replace(state.log, earlier=kept))
    if whole := changed.get(None):
        changed[None] = replace(whole, log=replace(whole.log, kept_since=min(times, default="")))
    return Change(states=list(changed.values()), drops=drops)


def expiry_is_due(whole: State, now: datetime) -> bool:
    """Whether a table or one of its partitions may have an earlier version that has expired."""
    return bool(whole.log.kept_since) and now - datetime.fromisoformat(whole.log.kept_since) >= VERSION_RETENTION


def expire(store: Store, table: str, now: datetime) -> None:
    """Remove the earlier versions of a table that are past their retention."""
    with Transaction(store, [table]) as transaction:
        states = transaction.states(table).values()
        transaction.stage(without_earlier(states, lambda _, earlier: earlier.has_expired(now)))
        transaction.commit()


def _replaced(before: State, by: Publish) -> EarlierVersion | None:
    version, publish = before.version, before.publish
    if not version or not publish or not version.content:
        return None
    name = kept_name(before.table, by.number)
    return EarlierVersion(
        publish=publish,
        version=replace(version, fingerprint={}, files={}),
        replaced_by=by.number,
        replaced_at=by.at,
        rows_in=None if version.absent else name,
        quarantine_in=quarantine_name(name) if version.quarantined else None,
    )
