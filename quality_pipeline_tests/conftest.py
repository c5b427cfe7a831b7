import os
import re
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No test reaches a real cloud: until a fixture names its server, every client has dummy keys and a loopback port that
# this process holds and does not listen on.
_CLOSED = socket.socket()
_CLOSED.bind(("127.0.0.1", 0))
NOWHERE = f"http://127.0.0.1:{_CLOSED.getsockname()[1]}"
for variable in [name for name in os.environ if re.match("AWS_|AZURE_|AZURITE_|IDENTITY_|MSI_|PYICEBERG_", name)]:
    del os.environ[variable]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_METADATA_ENDPOINT=NOWHERE,  # obstore and deltalake do not read the switch above
    AWS_ENDPOINT_URL=NOWHERE,
    AWS_REGION="us-east-1",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ACCESS_KEY_ID="dummy-key-id",
    AWS_SECRET_ACCESS_KEY="dummy-secret-key",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AZURE_MSI_ENDPOINT=NOWHERE,
    AZURE_STORAGE_ENDPOINT=NOWHERE,
    AZURE_STORAGE_ACCOUNT_NAME="dummy",
    AZURE_STORAGE_ACCOUNT_KEY="ZHVtbXk=",
)

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for variable in [name for name in os.environ if re.match("DAGSTER_HOME|QUALITY_PIPELINE_(?!TEST_)", name)]:
    del os.environ[variable]

# Examples also depend on which modules are loaded, so a failure prints the blob that replays it by itself.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck, print_blob=True
)
settings.load_profile("seeded")

pytest_plugins = [
    "quality_pipeline_tests.servers.postgres",
    "quality_pipeline_tests.servers.browser",
    "quality_pipeline_tests.servers.buckets",
    "quality_pipeline_tests.servers.mariadb",
    "quality_pipeline_tests.servers.spark",
    "quality_pipeline_tests.servers.webhook",
    "quality_pipeline_tests.stores.fixtures",
]

ROOT = Path(__file__).parents[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """`-m` replaces the default selection, so "not integration" must leave slow tests out, and "slow" Spark's."""
    for item in items:
        kind = item.callspec.params.get("store_url") if hasattr(item, "callspec") else None
        # Every day, a feature is tried on one database and one folder, and only the stores' own tests on all.
        if kind in ("csv", "sqlite", "postgresql") and item.path.parent.name != "stores":
            item.add_marker("slow")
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
