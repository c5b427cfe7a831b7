"""What users import in their own pytest suites. Each name is imported on first use, as every pytest run loads this."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quality_pipeline.audit.probes import distinct_values_in_column as distinct_values_in_column
    from quality_pipeline.audit.probes import duplicates_in_column as duplicates_in_column
    from quality_pipeline.audit.probes import exists_row_where as exists_row_where
    from quality_pipeline.audit.probes import nulls_in_columns as nulls_in_columns
    from quality_pipeline.audit.probes import range_in_column as range_in_column
    from quality_pipeline.testing.assertions import assert_idempotent as assert_idempotent
    from quality_pipeline.testing.assertions import assert_meets_contract as assert_meets_contract
    from quality_pipeline.testing.assertions import assert_rejected as assert_rejected
    from quality_pipeline.testing.assertions import assert_schema as assert_schema
    from quality_pipeline.testing.assertions import assert_tables_equal as assert_tables_equal
    from quality_pipeline.testing.conventions import convention_cases as convention_cases
    from quality_pipeline.testing.conventions import convention_tests as convention_tests
    from quality_pipeline.testing.run import Run as Run

_MODULES = {
    "audit.probes": (
        "distinct_values_in_column",
        "duplicates_in_column",
        "exists_row_where",
        "nulls_in_columns",
        "range_in_column",
    ),
    "testing.assertions": (
        "assert_idempotent",
        "assert_meets_contract",
        "assert_rejected",
        "assert_schema",
        "assert_tables_equal",
    ),
    "testing.conventions": ("convention_cases", "convention_tests"),
    "testing.run": ("Run",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"quality_pipeline.{_HOMES[name]}"), name)
