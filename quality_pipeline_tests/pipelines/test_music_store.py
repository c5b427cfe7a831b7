"""The music_store pipeline, on its own data and on Chinook."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from quality_pipeline.pipelines import music_store
from quality_pipeline_tests.conftest import ROOT
from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.integration


@pytest.fixture
def build(tmp_path, monkeypatch):
    folder = Folder(Path(shutil.copytree(Path(music_store.__file__).parent, tmp_path / "music_store")))

    def on(database):
        monkeypatch.setenv("MUSIC_STORE_DB", f"sqlite:///{shutil.copyfile(database, tmp_path / 'shop.sqlite')}")
        results = folder.build().values()
        return {check.name: check.failed_rows for result in results for check in result.failures}

    on.folder = folder
    return on


def test_it_is_green_as_shipped(tmp_path, monkeypatch):
    monkeypatch.delenv("MUSIC_STORE_DB", raising=False)
    folder = Folder(Path(music_store.__file__).parent, f"duckdb:///{tmp_path / 'store.duckdb'}")
    assert list(folder.outcomes().values()) == ["published"] * 5


def test_each_check_finds_its_fault(build, tmp_path):
    shop = shutil.copyfile(ROOT / "data" / "music_store.sqlite", tmp_path / "edited.sqlite")
    with closing(sqlite3.connect(shop)) as database, database:
        database.execute("DELETE FROM InvoiceLine WHERE InvoiceId = 7")
        (unsold,) = database.execute("SELECT 80 - count(DISTINCT TrackId) FROM InvoiceLine").fetchone()
    build.folder.edit("track_sales.sql", "LEFT JOIN", "JOIN")
    assert build(shop) == {"no_track_lost": unsold, "counts_reconcile": 1}
    with closing(sqlite3.connect(shop)) as database, database:
        database.execute("UPDATE InvoiceLine SET UnitPrice = 0.49 WHERE InvoiceLineId < 3")
    assert build(shop) == {"prices_match": 2}


def test_chinook_is_green_and_its_faulty_copy_is_kept_back(build, shared_data):
    assert build(shared_data / "chinook" / "chinook.sqlite") == {}
    for table, column in (("invoices", "Total"), ("country_sales", "Total"), ("track_sales", "Revenue")):
        assert round(build.folder.store.read(table)[column].sum(), 2) == 2328.60
    assert build(shared_data / "chinook" / "chinook-faulty.sqlite") == {"prices_match": 1}
    assert build.folder.store.read("invoice_lines").UnitPrice.max() == 1.99
