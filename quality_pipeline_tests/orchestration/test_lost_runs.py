import pytest

from quality_pipeline.orchestration.lost_runs import LOST_TAG
from quality_pipeline_tests.orchestration.daemon import SALES, asked, day


@pytest.mark.integration
def test_a_lost_run_is_started_again_once(automated):
    _, daemon = automated({"sales.yml": SALES} | day("2024-01-01", 5))
    (request,) = daemon.sense()
    for expected in (asked([request]), []):
        job = daemon.repository.get_job(request.job_name)
        daemon.instance.report_run_failed(daemon.instance.create_run_for_job(job, tags={LOST_TAG: "true"}))
        assert asked(daemon.sense()) == expected
