"""What users import in their own pytest suites. Each name is imported on first use, as every pytest run loads this."""

from __future__ import annotations

from typing import TYPE_CHECKING

from quality_pipeline import lazy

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

__getattr__, __dir__, __all__ = lazy.attach(__name__, __file__)
