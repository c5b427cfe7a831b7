"""Steps share nothing but the store, so each may run in a process, or on a machine, of its own."""

import os

import dagster as dg
import pytest

import quality_pipeline as qp
from quality_pipeline_tests.folders import Folder

pytestmark = [pytest.mark.integration, pytest.mark.slow]

STEPS = """
import os

@qp.table
def first() -> pd.DataFrame:
    return pd.DataFrame({"process": [os.getpid()]})

@qp.table
def second(first: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"process": [*first.process, os.getpid()]})
"""


def spread_job(path, url):
    defs = qp.load_pipeline(path, url, executor=dg.multiprocess_executor)
    return defs.resolve_job_def(defs.jobs[0].name)


@pytest.mark.parametrize("server", ["postgres_url", pytest.param("spark_url", marks=pytest.mark.spark)])
def test_each_step_runs_in_a_process_of_its_own(server, request, tmp_path):
    folder = Folder(tmp_path / "spread", request.getfixturevalue(server)).write({"assets.py": STEPS})
    job = dg.build_reconstructable_job(
        __name__, "spread_job", (str(folder.path), folder.url), None, str(request.config.rootpath)
    )
    with dg.instance_for_test() as instance, dg.execute_job(job, instance) as result:
        assert result.success
    assert len({os.getpid(), *folder.store.read("second").process}) == 3
