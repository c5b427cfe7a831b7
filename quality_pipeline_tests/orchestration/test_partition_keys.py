"""The toolkit and Dagster must agree on every partition's key and window."""

from datetime import UTC, datetime

import pytest

import quality_pipeline as qp
from quality_pipeline.orchestration.assets import partitions_definition


@pytest.mark.parametrize(
    ("every", "timezone", "start", "end", "count"),
    [
        ("hour", "Europe/Amsterdam", "2024-10-27", "2024-10-27", 25),
        ("hour", "America/New_York", "2024-03-10", "2024-03-10", 23),
        ("hour", "Asia/Kolkata", "2024-01-01-22:00", "2024-01-02-01:00", 4),
        ("day", "Europe/Amsterdam", "2024-03-30", "2024-04-01", 3),
        ("day", "America/Sao_Paulo", "2018-11-03", "2018-11-05", 3),
        ("month", "Pacific/Auckland", "2023-12", "2024-04", 5),
    ],
)
def test_keys_and_windows_are_dagsters(every, timezone, start, end, count):
    declared = {"every": every, "column": "at", "start": start, "end": end}
    partitions = qp.Contract(timezone=timezone, partitions=declared).partitions
    definition, windows = partitions_definition(partitions), partitions.complete(datetime.now(UTC))
    assert [window.key for window in windows] == definition.get_partition_keys()
    assert len(windows) == count
    for window in windows:
        theirs = definition.time_window_for_partition_key(window.key)
        assert (window.start, window.end) == (theirs.start.astimezone(UTC), theirs.end.astimezone(UTC))
        assert partitions.window(window.key) == window
