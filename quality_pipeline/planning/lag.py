"""Which published parts of a table are behind their source, inputs or code, without planning every partition."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache

from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate import integrity
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Decision, Request
from quality_pipeline.planning.decision import decide
from quality_pipeline.project.source_files import source_files
from quality_pipeline.sources.places import written_at
from quality_pipeline.stores.records import StateSummary


@shared_listings()
def lagging(
    request: Request,
    reader: Reader,
    parts: Sequence[StateSummary],
    suspects: Collection[str | None] | None,
    known: Mapping[str | None, Decision],
) -> dict[str | None, Decision]:
    """By partition, the decision of each part that a build would change or cannot get at.

    `known` decisions are not made again. With `suspects`, the partitions whose inputs are newer than they are, only
    those and the ones with a newer file are planned one by one. The others can only be behind the table's definition,
    which holds for all that were built before some moment, so a few of them tell.
    """

    @cache
    def lag(key: str | None) -> Decision | None:
        with suppress(QualityPipelineError):  # a build reports it
            decision = known.get(key) or decide(replace(request, partition=key), reader)
            return decision if decision.outdated else None
        return None

    def is_planned(part: StateSummary) -> bool:
        return suspects is None or part.partition in known or part.partition in suspects or _has_new_file(request, part)

    planned = dict.fromkeys(part.partition for part in parts if is_planned(part))
    rest = [part.partition for part in sorted(parts, key=lambda p: p.attempted_at) if part.partition not in planned]
    table, keys = request.table, sorted(key for key in planned if key and key not in known)
    # A query for each table, rather than one for each partition.
    for name in (table.name, *table.dependencies) if keys or rest else ():
        reader.states(name, [None, *keys, *rest[:1], *rest[-1:]])
    integrity.altered(reader, table, [reader.state(table.name, key) for key in keys])
    found = {key: decision for key in planned if (decision := lag(key))}
    if rest and (oldest := lag(rest[0])):
        end = len(rest) if lag(rest[-1]) else bisect_left(rest, True, key=lambda key: not lag(key))
        found |= dict.fromkeys(rest[:end], oldest)
    return found


def _has_new_file(request: Request, part: StateSummary) -> bool:
    table = request.table
    if not isinstance(table.contract.source, FileSource):
        return False
    since = int(datetime.fromisoformat(part.attempted_at).timestamp())  # buckets keep whole seconds
    try:
        files = source_files(table, replace(request, partition=part.partition).window)
        return any(written_at(file) >= since for file in files)
    except (QualityPipelineError, OSError):
        return False
