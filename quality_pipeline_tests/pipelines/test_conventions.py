"""The house rules of the code location: one case for each schedule, job and asset."""

from quality_pipeline.definitions import defs
from quality_pipeline.testing import convention_tests

test_convention = convention_tests(defs, timezones=["Europe/Amsterdam", "UTC"])
