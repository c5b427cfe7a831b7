"""A year of an online shop's invoice lines (Chen, 2015; CC BY 4.0), appended as it came."""

import pytest

from quality_pipeline_tests.gate.test_online_retail import COLUMNS


@pytest.mark.slow
def test_the_year_day_by_day_with_each_file_deleted_once_loaded(folder, shared_data):
    folder.write({"sales.yml": f"source: today/*.csv\nwrite: append\nmax_quarantined: 100%{COLUMNS}"})
    (folder.path / "today").mkdir()
    for day in sorted((shared_data / "online-retail").glob("*.csv")):
        (file := folder.path / "today" / day.name).write_bytes(day.read_bytes())
        assert folder.outcomes() == {"sales": "published"}
        file.unlink()
    assert folder.outcomes() == {"sales": "unchanged"}
    assert [len(folder.store.read(name)) for name in ("sales", "sales_quarantine")] == [530_104, 11_805]
