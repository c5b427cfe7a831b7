"""The docs' examples run, their links lead somewhere, and they name every command and page."""

import re
import shlex
import subprocess

import pytest
from click.testing import CliRunner

import quality_pipeline as qp
from quality_pipeline.cli.main import COMMANDS, main
from quality_pipeline_tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def test_every_link_leads_to_a_file():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_page_and_command_is_listed():
    readme, commands = PAGES[0].read_text("utf-8"), (ROOT / "docs/cli.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [command for command in COMMANDS if f"`quality-pipeline {command}" not in commands] == []


@pytest.mark.parametrize("page", ["README.md", "docs/contracts.md", "docs/partitions.md"])
def test_the_contracts_load(page, tmp_path):
    (tmp_path / "t.yml").write_text(blocks(page, "yaml")[0], "utf-8")
    assert qp.Contract.load(tmp_path / "t.yml").columns


@pytest.mark.integration
@pytest.mark.parametrize("page", ["docs/contracts.md", "docs/pipelines.md", "docs/dagster.md"])
def test_the_python_runs(page, tmp_path, monkeypatch):
    (tmp_path / "quality_pipeline").symlink_to(ROOT / "quality_pipeline")
    monkeypatch.chdir(tmp_path)
    (example,) = blocks(page, "python")
    assert "assert " in example
    exec(example, {"__name__": "example"})


@pytest.mark.integration
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    def plain(line):
        return " ".join(re.sub(r"[0-9.]+ s +[0-9]+%", "", line).split())

    monkeypatch.chdir(tmp_path)
    steps = re.findall(
        r"^```sh\n(.*?)^```\n\n```\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.S | re.M
    )
    assert len(steps) == 4
    for commands, shown in steps:
        for program, *arguments in map(shlex.split, commands.splitlines()):
            if program == "quality-pipeline":
                printed = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
            else:
                subprocess.run([program, *arguments], check=True)
        assert {*map(plain, shown.splitlines())} <= {*map(plain, printed.splitlines())}
