"""The shipped pipelines give the same tables and verdicts on every store."""

from pathlib import Path

import pandas as pd
import pytest

from quality_pipeline import pipelines
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.stores.fixtures import KINDS, fresh_url

pytestmark = [pytest.mark.integration, pytest.mark.slow]

SHIPPED = sorted(path.parent for path in Path(pipelines.__file__).parent.glob("*/__init__.py"))


def built(pipeline, url):
    folder = Folder(pipeline, url)
    verdicts = {
        label: (result.outcome, result.rows, [(check.name, check.status, check.failed_rows) for check in result.checks])
        for label, result in folder.build().items()
    }
    frames = {name: folder.store.read(name) for name in folder.store.tables()}
    return verdicts, {name: frame.sort_values(list(frame), ignore_index=True) for name, frame in frames.items()}


@pytest.fixture(scope="module", params=SHIPPED, ids=lambda path: path.name)
def on_duckdb(request, tmp_path_factory):
    return request.param, *built(request.param, fresh_url("duckdb", request, tmp_path_factory.mktemp("store")))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "duckdb"])
def test_equal_tables(on_duckdb, kind, request, tmp_path):
    pipeline, expected_verdicts, expected = on_duckdb
    verdicts, frames = built(pipeline, fresh_url(kind, request, tmp_path))
    assert verdicts == expected_verdicts
    assert expected and list(frames) == list(expected)
    for name, frame in frames.items():
        pd.testing.assert_frame_equal(frame, expected[name], check_exact=True, obj=name)
