"""A table's versions, as text and as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from quality_pipeline.reports.terminal import grid, printable
from quality_pipeline.stores.versions import TableVersion


def versions_json(versions: Sequence[TableVersion]) -> str:
    return json.dumps({"versions": [*map(asdict, versions)]})


def versions_text(versions: Sequence[TableVersion]) -> str:
    return "\n".join(grid([*map(_line, versions)], right=(0, 3)))


def _line(version: TableVersion) -> list[str]:
    time = datetime.fromisoformat(version.published_at).astimezone(UTC)
    word = f"by {version.user}: {version.reason}" if version.reason else ""
    return [
        str(version.version),
        "current" if version.current else "",
        f"{time:%Y-%m-%d %H:%M:%S} UTC",
        f"{version.rows:,} rows",
        printable(", ".join(filter(None, (version.partition, version.cause, word)))),
    ]
