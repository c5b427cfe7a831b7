"""Folders as sources: a job's output, Hive partitions and Delta tables."""

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from quality_pipeline.errors import SourceError
from quality_pipeline.gate.recording import LARGE_ROWS
from quality_pipeline.sources.files import find_files
from quality_pipeline_tests.folders import Folder


def write(folder, ending, **ids):
    for name, id in ids.items():
        (path := folder / f"{name}.{ending}").parent.mkdir(parents=True, exist_ok=True)
        if ending == "parquet":
            pq.write_table(pa.table({"id": [str(id)]}), path)
        else:
            path.write_text(f"id\n{id}\n" if ending == "csv" else f'{{"id": {id}}}\n')


def values(rows, *names):
    return sorted(tuple(row[name] for name in names) for row in rows)


def test_hidden_names_are_data_only_where_they_are_spelt_out(tmp_path):
    write(tmp_path / "out", "csv", **{"a": 1, "deep/b": 2, "_temporary/0/c": 3, ".d": 4, "_e": 5})
    for name in ("_SUCCESS", "README.md"):
        (tmp_path / "out" / name).touch()
    for pattern, names in {"out": "ab", "out/**/*.csv": "ab", "out/*.csv": "a", "out/_temp*/*/*": "c"}.items():
        assert "".join(path.stem for path in find_files(pattern, tmp_path)) == names


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_hive_folders_are_columns(read, tmp_path, ending):
    parts = {"region=a%2Fb/day=01/x": 1, "region=us/day=__HIVE_DEFAULT_PARTITION__/x": 2}
    write(tmp_path / "run=7" / "sales", ending, **parts)
    rows = read("run=7/sales", ["id"])
    assert values(rows, "id", "region", "day") == [("1", "a/b", "01"), ("2", "us", None)]
    assert "run" not in rows[0]
    assert values(read("run=7/sales/region=us", ["id", "run"]), "region", "run") == [("us", "7")]


@pytest.mark.integration
def test_a_folder_is_built_again_when_its_files_or_their_paths_change(tmp_path):
    folder = Folder(tmp_path).write({"t.yml": "source: sales\ncolumns: {id: {}, year: {type: integer}}"})
    write(tmp_path / "sales", "parquet", **{"year=2023/a": 1})
    assert folder.outcomes() == {"t": "published"}
    write(tmp_path / "sales", "parquet", **{"_temporary/b": 2})
    assert folder.outcomes() == {"t": "unchanged"}
    (tmp_path / "sales/year=2023").rename(tmp_path / "sales/year=2024")
    assert (folder.outcomes(), folder.rows("t")) == ({"t": "published"}, [("1", 2024)])


def test_a_delta_table_is_read_by_its_log(read, tmp_path):
    path, first = tmp_path / "sales", pa.table({"id": [1, 2, 3], "shop": ["a b/%", "a b/%", None], "n": [7, 7, 8]})
    deltalake.write_deltalake(path, first, partition_by=["shop", "n"])
    before = set(find_files(path))
    deltalake.DeltaTable(path).delete("id = 2")
    later = pa.table({"id": [4], "shop": ["c"], "n": [9], "note": ["new"]})
    deltalake.write_deltalake(path, later, mode="append", schema_mode="merge")
    for pattern in ("sales", "sales/**/*.parquet"):
        assert values(read(pattern), "id", "shop", "n", "note") == [
            (1, "a b/%", 7, None),
            (3, None, 8, None),
            (4, "c", 9, "new"),
        ]
    with pytest.raises(SourceError, match="no longer part of the Delta table"):
        read(*(before - set(find_files(path))))


def test_a_delta_log_that_cannot_be_followed_is_an_error(read, tmp_path):
    table = pa.table({"id": [1]})
    deltalake.write_deltalake(tmp_path / "sales", table)
    (tmp_path / "sales/_delta_log/00000000000000000001.json").write_text("{")
    with pytest.raises(SourceError, match="Delta log cannot be read"):
        read("sales/*.parquet")
    deltalake.write_deltalake(tmp_path / "mapped", table, configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(SourceError, match="uses columnMapping"):
        read("mapped")


@pytest.mark.integration
def test_an_export_may_not_land_in_a_source_folder(tmp_path):
    folder = Folder(tmp_path).write({"t.yml": "source: sales\nexport: sales/out/t.csv\ncolumns: {id: {}}"})
    write(tmp_path / "sales", "csv", a=1)
    assert "matches the source" in folder.cli("build").output
    assert not (tmp_path / "sales/out").exists()


@pytest.mark.integration
def test_a_large_file_is_published_with_the_column_of_its_path(tmp_path):
    (part := tmp_path / "sales/region=eu").mkdir(parents=True)
    pq.write_table(pa.table({"id": range(LARGE_ROWS)}), part / "a.parquet")
    folder = Folder(tmp_path / "p", f"parquet:///{tmp_path}/out").write(
        {"t.yml": "source: ../sales\nextra_columns: keep"}
    )
    assert folder.outcomes() == {"t": "published"}
    assert list(folder.store.table("t").columns) == ["id", "region"]
