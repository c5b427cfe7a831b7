"""`store_url`: a fresh, empty store of each kind."""

import os

import pytest

from quality_pipeline_tests.folders import Folder

LOCAL = {"duckdb": "store.duckdb", "parquet": "store", "csv": "store", "sqlite": "store.sqlite"}
# A kind that is not local has a fixture that gives its URL.
SERVERS = {"postgresql": "postgres_url", "spark": "spark_url"}
LAKES = {"delta": "delta_url", "delta+s3": "delta_s3_url", "delta+az": "delta_az_url"}
LAKES |= {"iceberg": "iceberg_url", "iceberg+s3": "iceberg_s3_url"}
# Lakes run SQL as the Parquet store does, so they are left out of the suites that are not about keeping tables.
STORE_SUITES = (
    "behaviour",
    "append",
    "merge",
    "model",
    "round_trip",
    "kept_rows",
    "together",
    "integrity",
    "versions",
    "equal_tables",
)
# A build on Spark takes seconds. These suites try what is written once for all stores, and others cover its SQL.
NOT_ON_SPARK = (
    *("append", "comments", "cursors", "downstream", "integrity", "model", "optional", "plan", "replay", "retention"),
    *("sources", "table_wide", "together", "tools", "variables", "versions", "widening"),
)
KINDS = [
    *LOCAL,
    *(pytest.param(kind, marks=pytest.mark.slow) for kind in LAKES if kind != "delta+az"),
    pytest.param("postgresql", marks=pytest.mark.integration),
    pytest.param("spark", marks=pytest.mark.spark),
]


def pytest_collection_modifyitems(items):
    """An emulated bucket is slow, and gets only the first suite. QUALITY_PIPELINE_TEST_STORES=all runs all on all."""

    def is_wanted(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        kind = str(parameters.get("store_url") or parameters.get("kind"))
        suites = STORE_SUITES[:1] if "+" in kind else STORE_SUITES
        suite = item.path.stem.removeprefix("test_")
        return suite in suites if kind in LAKES else kind != "spark" or suite not in NOT_ON_SPARK

    if os.environ.get("QUALITY_PIPELINE_TEST_STORES") != "all":
        items[:] = filter(is_wanted, items)


def fresh_url(kind, request, folder):
    return f"{kind}:///{folder / LOCAL[kind]}" if kind in LOCAL else request.getfixturevalue((SERVERS | LAKES)[kind])


@pytest.fixture
def delta_url(tmp_path):
    return f"delta:///{tmp_path / 'stores' / 'lake'}"


@pytest.fixture
def delta_s3_url(s3):
    return f"delta+{s3.url}/lake"


@pytest.fixture
def iceberg_url(tmp_path, monkeypatch):
    monkeypatch.setenv("PYICEBERG_CATALOG__TEST__URI", f"sqlite:///{tmp_path / 'catalog.sqlite'}")
    monkeypatch.setenv("PYICEBERG_CATALOG__TEST__WAREHOUSE", f"file://{tmp_path / 'stores'}")
    return "iceberg://test/lake"


@pytest.fixture
def iceberg_s3_url(iceberg_url, s3, monkeypatch):
    monkeypatch.setenv("PYICEBERG_CATALOG__TEST__WAREHOUSE", s3.url)
    return iceberg_url


@pytest.fixture
def delta_az_url(azure):
    return f"delta+{azure.url}/lake"


@pytest.fixture(params=KINDS)
def store_url(request, tmp_path):
    return fresh_url(request.param, request, tmp_path)


@pytest.fixture
def on_store(store_url, tmp_path):
    """An empty pipeline folder that builds into each kind of store."""
    return Folder(tmp_path / "pipeline", store_url)


@pytest.fixture
def folder(tmp_path):
    """An empty pipeline folder that builds into Parquet files, the quickest store to open."""
    return Folder(tmp_path / "pipeline", f"parquet:///{tmp_path / 'store'}")
