"""`export:` to a bucket."""

import io

import pyarrow.parquet as pq
import pytest

from quality_pipeline_tests.gate.test_export import ROWS, SHOP, exported


def outcomes(folder, **flags):
    return [result.outcome for result in exported(folder, **flags)]


def test_an_unknown_scheme_is_not_taken_for_a_folder(folder):
    folder.write(SHOP).edit("items.yml", "out/items.csv", "gs://lake/items.csv")
    (result,) = exported(folder)
    assert result.outcome == "crashed" and "`gs://`" in result.error
    assert sorted(path.name for path in folder.path.iterdir()) == ["in", "items.yml"]


@pytest.mark.slow
def test_an_export_follows_its_table_and_is_never_downloaded(bucket, folder):
    folder.write(SHOP).edit("items.yml", "out/items.csv", f"['{bucket.url}/out/items.csv', '{bucket.url}/a.parquet']")
    assert outcomes(folder) == ["published"] * 2
    assert outcomes(folder) == ["unchanged"] * 2
    folder.edit("in/items.csv", "0.10", "0.20")
    assert outcomes(folder) == ["published"] * 2 and bucket.downloads() == []
    assert bucket.get("out/items.csv").decode() == ROWS.replace("0.10", "0.20")
    assert pq.read_table(io.BytesIO(bucket.get("a.parquet")))["id"].to_pylist() == [9007199254740993, 2]
    bucket.delete("a.parquet")
    assert outcomes(folder) == ["unchanged", "published"]
    assert sorted(bucket.keys()) == ["a.parquet", "out/items.csv"]


@pytest.mark.slow
def test_anothers_object_is_replaced_only_when_adopted(bucket, folder):
    folder.write(SHOP).edit("items.yml", "out/items.csv", f"{bucket.url}/items.csv")
    for _ in ("there before", "edited since"):
        bucket.put("items.csv", b"theirs")
        (result,) = exported(folder)
        assert "--adopt" in result.error and bucket.get("items.csv") == b"theirs"
        assert outcomes(folder, adopt=True) == ["published"]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["in", "in/*.csv"])
def test_an_export_never_replaces_a_source(s3, folder, source):
    s3.put("in/items.csv", b"id\n1\n")
    folder.write({"items.yml": f"source: {s3.url}/{source}\nexport: {s3.url}/in/items.csv"})
    (result,) = exported(folder, adopt=True)
    assert "matches the source" in result.error
