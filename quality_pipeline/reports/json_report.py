"""Results as the JSON that outside scripts read."""

from __future__ import annotations

import json
from collections.abc import Sequence

from quality_pipeline.results import TableResult


def to_json(results: Sequence[TableResult]) -> str:
    report = {"ok": all(result.ok for result in results), "tables": [result.to_dict() for result in results]}
    return json.dumps(report, ensure_ascii=False)
