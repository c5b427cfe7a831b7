"""The benchmarks' runner, with this toolkit alone: the peers need their environments."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import data, report, runner
from benchmarks.job import Job, Rule


@pytest.mark.integration
def test_a_count_that_differs_from_the_true_one_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "CACHE", tmp_path)
    pq.write_table(pa.table({"n": [1, 1, 1, 9, None]}), tmp_path / "t.parquet")
    rules = [Rule("required", "n"), Rule("range", "n", (2, 5)), Rule("unique", "key", ["n"])]
    job = Job("parquet", str(tmp_path / "t.parquet"), {"n": "integer"}, rules)
    truth = data.true_counts(job)
    assert truth == {"n_required": 1, "n_range": 4, "key_unique": 3, "key_unique surplus": 2}
    runs = runner.compare(job, truth | {"n_range": 5}, ["ours"], 1, lambda tool, run: None)
    assert runs["ours"][0].wrong == ["n_range: 4, not 5"]


def test_the_ratio_is_the_median_of_each_rounds_own():
    def runs(peak, *seconds):
        return [runner.Run(each, each, peak * 10**6, []) for each in seconds]

    row = report.row("Work", {"ours": runs(100, 1, 4, 2), "slow": runs(200, 30), "quick": runs(900, 3, 4, 5)})
    assert row == "| Work | 2 | quick 4 | 2.50 | 100 | slow 200 | slow 30 |"
