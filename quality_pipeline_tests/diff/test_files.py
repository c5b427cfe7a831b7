"""`diff` of two files."""

import json

import duckdb
import pytest
from click.testing import CliRunner

from quality_pipeline.cli.main import main


@pytest.fixture
def diff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("email,line,amount\nann@x.org,1,5\nann@x.org,,6\nbob@x.org,1,7\n")
    (tmp_path / "new.csv").write_text("email,line,amount\nann@x.org,,60\nann@x.org,1,5\ncy@x.org,1,\x1b[2J\n")
    return lambda *arguments: CliRunner().invoke(main, ["diff", *arguments], catch_exceptions=False)


def counts(run):
    (table,) = json.loads(run.stdout)["tables"]
    return table["added"], table["removed"], table["changed"], table["columns"]


def test_rows_match_by_key_or_whole(diff):
    assert counts(diff("old.csv", "new.csv", "--key", "email,line", "--format=json")) == (1, 1, 1, {"amount": 1})
    assert counts(diff("old.csv", "new.csv", "--format=json")) == (2, 2, 0, {})
    text = diff("old.csv", "new.csv", "--key", "email, line").stdout
    assert "1 added, 1 removed, 1 changed" in text and "ann@x.org  (missing)  amount  6    60" in text
    assert r"\x1b[2J" in text


def test_text_equals_the_typed_values_that_it_spells(diff):
    duckdb.connect().execute("COPY (FROM 'old.csv') TO 'old.parquet'")
    assert counts(diff("old.csv", "old.parquet", "--key", "email,line", "--format=json")) == (0, 0, 0, {})


def test_a_contract_gives_the_key_and_masks_it(diff, tmp_path):
    (tmp_path / "t.yml").write_text("columns: {email: {sensitive: true}, line: {}}\nchecks: [unique: [email, line]]")
    run = diff("old.csv", "new.csv", "--contract", "t.yml", "--format=json")
    assert counts(run) == (1, 1, 1, {"amount": 1})
    assert "x.org" not in run.stdout and '"60"' in run.stdout


def test_an_unknown_key_is_refused(diff):
    run = diff("old.csv", "new.csv", "--key", "emial")
    assert run.exit_code == 2 and "old.csv has no column `emial`" in run.stderr and "email" in run.stderr
