import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for variable in [name for name in os.environ if re.match("DAGSTER_HOME|QUALITY_PIPELINE_(?!TEST_)", name)]:
    del os.environ[variable]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
# Hypothesis also draws from the literals of whichever of our modules are loaded, so that the examples would depend on
# the tests that ran before. It has no setting for this.
providers.is_local_module_file = lambda _: False

pytest_plugins = [
    "quality_pipeline_tests.servers.postgres",
    "quality_pipeline_tests.servers.browser",
    "quality_pipeline_tests.servers.spark",
    "quality_pipeline_tests.servers.webhook",
    "quality_pipeline_tests.stores.fixtures",
]

ROOT = Path(__file__).parents[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """`-m` replaces the default selection, so "not integration" must leave slow tests out, and "slow" Spark's."""
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker("integration")
    if config.option.markexpr and "spark" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("spark")])
        items[:] = [item for item in items if not item.get_closest_marker("spark")]


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder
