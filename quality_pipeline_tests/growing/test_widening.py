"""A column of a partitioned table changes its type in place."""

import pytest

CONTRACT = """
source: '{partition}.csv'
timezone: UTC
partitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-02}
columns: {day: {type: date}, n: {type: integer}}
"""


@pytest.mark.slow
def test_partitions_whose_files_are_gone_are_widened_too(on_store):
    files = {f"2024-01-0{day}.csv": f"day,n\n2024-01-0{day},{day}\n" for day in (1, 2)}
    on_store.write({"t.yml": CONTRACT, "u.sql": "select sum(n) as n from t", **files}).build()
    (on_store.path / "2024-01-01.csv").unlink()
    wider = CONTRACT.replace("integer", "'decimal(9,1)'").replace("type: date", "type: timestamp")
    on_store.write({"t.yml": wider, "2024-01-02.csv": "day,n\n2024-01-02 10:00:00,2.5\n"})
    assert list(on_store.outcomes().values()) == ["unchanged", "published", "published"]
    rows = [("2024-01-01 00:00:00", "1.0"), ("2024-01-02 10:00:00", "2.5")]
    assert [tuple(map(str, row)) for row in on_store.rows("t")] == rows
    assert {result.reason for label, result in on_store.build().items() if "01]" not in label} == {"nothing changed"}
    error = on_store.write({"t.yml": CONTRACT}).build()["t[2024-01-02]"].error
    assert "1 of its published values cannot become date" in error
    assert [tuple(map(str, row)) for row in on_store.rows("t")] == rows
