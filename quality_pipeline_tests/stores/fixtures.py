"""`store_url`: a fresh, empty store of each kind."""

import pytest

from quality_pipeline_tests.folders import Folder

LOCAL = {"duckdb": "store.duckdb", "parquet": "store", "csv": "store", "sqlite": "store.sqlite"}
# A kind that is not local has a fixture that gives its URL.
SERVERS = {"postgresql": "postgres_url", "spark": "spark_url"}
KINDS = [
    *LOCAL,
    pytest.param("postgresql", marks=pytest.mark.integration),
    pytest.param("spark", marks=pytest.mark.spark),
]


def fresh_url(kind, request, folder):
    return f"{kind}:///{folder / LOCAL[kind]}" if kind in LOCAL else request.getfixturevalue(SERVERS[kind])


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
