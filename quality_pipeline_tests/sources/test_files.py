import pytest

from quality_pipeline.errors import SourceError
from quality_pipeline.sources.files import find_files


def write(folder, **files):
    folder.mkdir(exist_ok=True)
    for stem, content in files.items():
        (folder / f"{stem}.csv").write_text(content)


def test_a_name_that_exists_is_never_a_glob(tmp_path):
    base = tmp_path / "отчёт [2024]"
    write(base, **{"a[1]": "", "a1": "", "~$lock": ""})
    assert find_files("a[1].csv", base) == [base / "a[1].csv"]
    assert find_files("*.csv", base) == find_files(base / "*.csv") == [base / "a1.csv", base / "a[1].csv"]
    assert find_files("**/a1.csv", tmp_path) == [base / "a1.csv"]
    assert find_files("b*.csv", base) == []
    assert find_files(base) == find_files("*.csv", base)


def test_files_match_by_column_name_and_rows_know_their_file(read, tmp_path):
    write(tmp_path, a="id,name\n1,x\n", b="Title\nNAME;id\ny;2\n", c="id,name\n")
    assert read("*.csv") == [
        {"id": "1", "name": "x", "_qp_file": "a.csv", "_qp_line": 2},
        {"id": "2", "name": "y", "_qp_file": "b.csv", "_qp_line": 3},
    ]


def test_a_column_that_one_file_lacks_is_not_padded(read, tmp_path):
    write(tmp_path, a="id,name\n1,x\n", b="id,name,note\n2,y,z\n")
    with pytest.raises(SourceError, match=r"a\.csv has no column `note`"):
        read("*.csv")
    assert [row["id"] for row in read("*.csv", extra_columns="drop")] == ["1", "2"]


@pytest.mark.parametrize(
    ("names", "says"),
    [(["a.csv", "a.parquet"], "different formats"), (["a.xls"], "Save it as"), (["a.sqlite"], "sqlite:///")],
)
def test_what_cannot_be_read_names_the_way_out(read, tmp_path, names, says):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(SourceError, match=says):
        read("a.*")
