"""A contract's partitions as Dagster's."""

from __future__ import annotations

from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import dagster as dg

from quality_pipeline.contracts.partitions import KEY_FORMATS, Partitions

_CRON = {"hour": "0 * * * *", "day": "0 0 * * *", "month": "0 0 1 * *"}


def partitions_definition(partitions: Partitions | None) -> dg.TimeWindowPartitionsDefinition | None:
    if not partitions:
        return None
    end = partitions.containing(partitions.last).end if partitions.last else None
    return _definition(partitions.every, partitions.timezone, partitions.first.start, end)


@cache
def _definition(every: str, timezone: str, start: datetime, end: datetime | None) -> dg.TimeWindowPartitionsDefinition:
    zone = ZoneInfo(timezone)
    return dg.TimeWindowPartitionsDefinition(
        start=start.astimezone(zone),
        end=end.astimezone(zone) if end else None,
        cron_schedule=_CRON[every],
        fmt=KEY_FORMATS[every],
        timezone=timezone,
        end_offset=1,  # a file may arrive before its day is over
    )
