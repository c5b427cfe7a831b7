"""No name in a folder store has a colon. A store of the first release has such names, and loses them when written."""

import shutil

import pytest

from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.rollback import roll_back
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.stores.test_format_1 import STORES, states

pytestmark = pytest.mark.integration


@pytest.fixture(params=[pytest.param("parquet", marks=pytest.mark.slow), "csv"])
def released(request, tmp_path):
    shutil.unpack_archive(STORES / "hourly.tar.xz", tmp_path, filter="data")
    shutil.copytree(STORES / "hourly", tmp_path / "pipeline")
    return Folder(tmp_path / "pipeline", f"{request.param}:///{tmp_path / request.param}")


def with_colons(folder):
    return sorted(folder.store.folder.rglob("*:*"))


def assert_whole(folder):
    assert [level for _, level in folder.rows("readings")] == [1, 2, 3, 4]
    assert len(folder.rows("readings_quarantine")) == 1 and len(states(folder, "readings")) == 5
    with folder.store.session(read_only=True) as session:
        assert session.exists("readings", key := "2024-10-27-02:00+0100") and session.states("readings", [key])


def test_a_reader_changes_nothing_and_a_build_renames_without_rebuilding(released):
    before = with_colons(released)
    assert_whole(released)
    assert with_colons(released) == before != []
    assert list(released.outcomes().values()) == ["unchanged"] * 4
    assert with_colons(released) == []
    assert_whole(released)


@pytest.mark.slow
def test_a_renaming_that_was_cut_short_is_read_and_finished(released):
    store = released.store.folder
    for file in [*store.glob("_quality/types/readings/*-02:*"), *store.glob("readings/*-02:00.*")]:
        file.rename(file.with_name(file.name.replace(":", "")))
    assert_whole(released)
    assert set(released.outcomes().values()) == {"unchanged"} and with_colons(released) == []
    assert_whole(released)


@pytest.mark.slow
def test_new_files_and_kept_versions_have_no_colon(released):
    released.edit("hours/01+0200.csv", ",1", ",7")
    assert released.outcomes()["readings[2024-10-27-01:00]"] == "published"
    assert released.rows("readings")[0][1] == 7 and with_colons(released) == []
    roll_back(load_project(released.path), released.store, ["readings"], reason="a wrong level")
    assert_whole(released)
    shutil.rmtree(released.store.folder)
    assert set(released.outcomes().values()) == {"published"} and with_colons(released) == []
