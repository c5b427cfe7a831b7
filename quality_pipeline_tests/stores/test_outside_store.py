"""A store that another package registers passes the behavioural suite."""

import pytest

from quality_pipeline_tests.stores.test_behaviour import *  # noqa: F403


@pytest.fixture
def store_url(tmp_path, monkeypatch):
    installed = tmp_path / "site" / "memory_store-1.0.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: memory-store\nVersion: 1.0\n")
    entry = "memory = quality_pipeline_tests.stores.memory_store:MemoryStore"
    (installed / "entry_points.txt").write_text(f"[quality_pipeline.stores]\n{entry}\n")
    monkeypatch.syspath_prepend(installed.parent)
    return f"memory://{tmp_path}"
