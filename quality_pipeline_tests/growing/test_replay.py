"""A quarantine that accumulates, and `replay`."""

import pytest
from click.testing import CliRunner

import quality_pipeline as qp
from quality_pipeline.cli.main import main
from quality_pipeline_tests.growing.feeds import declare, deliver

pytestmark = pytest.mark.slow
RULES = """
on_failure: quarantine
max_quarantined: 2
columns:
  id: {type: integer, unique: true}
  at: {type: date, format: "%d/%m/%Y"}
  name: {references: names.name}
"""


def filled(folder):
    declare(folder, "append", RULES).write({"names.yml": "source: names.csv", "names.csv": "name\na\n"})
    deliver(folder, "1,01/02/2024,a", "2,02/02/2024,b")
    deliver(folder, "3,03/02/2024,a", "4,soon,a")
    return folder


def held(folder):
    return [(row[0], row[3]) for row in folder.rows("t_quarantine")]


def test_rows_whose_parent_has_arrived_leave_the_quarantine(on_store):
    assert held(filled(on_store)) == [("2", "name_references"), ("4", "at_type")]
    on_store.write({"names.csv": "name\na\nb\n"}).build()
    run = CliRunner().invoke(main, ["replay", "t", str(on_store.path), "--store", on_store.url])
    assert run.exit_code == 0, run.output
    assert ([row[0] for row in on_store.rows("t")], held(on_store)) == ([1, 2, 3], [("4", "at_type")])
    assert on_store.outcomes()["t"] == "unchanged"
    qp.rollback(on_store.path, "t", to=1, reason="a test", store=on_store.url)
    assert ([row[0] for row in on_store.rows("t")], held(on_store)) == ([1], [("2", "name_references")])


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_file_corrects_quarantined_rows_once(folder, with_ids):
    rows, file = filled(folder).store.read("t_quarantine"), folder.path / "mended.csv"
    mended = rows[rows["id"] == "4"].assign(at="04/02/2024")
    (mended if with_ids else mended[["id", "at", "name"]]).to_csv(file, index=False)
    [result] = qp.replay(folder.path, "t", file=file, store=folder.url)
    assert (result.outcome, result.rows, result.quarantined) == ("published", 1, 0)
    with pytest.raises(qp.QualityPipelineError, match="replayed already"):
        qp.replay(folder.path, "t", file=file, store=folder.url)
    assert ([row[0] for row in folder.rows("t")], held(folder)) == ([1, 3, 4], [("2", "name_references")])
