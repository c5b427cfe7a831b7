"""`export:` to a URL."""

from quality_pipeline_tests.gate.test_export import SHOP, exported


def test_an_unknown_scheme_is_not_taken_for_a_folder(folder):
    folder.write(SHOP).edit("items.yml", "out/items.csv", "gs://lake/items.csv")
    (result,) = exported(folder)
    assert result.outcome == "crashed" and "`gs://`" in result.error
    assert sorted(path.name for path in folder.path.iterdir()) == ["in", "items.yml"]
