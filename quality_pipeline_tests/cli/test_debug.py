"""`debug` and `build --pdb`, driven through a real terminal."""

import os
import sys

import pytest
from click.testing import CliRunner

from quality_pipeline.cli.main import main
from quality_pipeline_tests.folders import Folder

pexpect = pytest.importorskip("pexpect")
pytestmark = pytest.mark.integration

FILES = {
    "raw.csv": "id,amount\n1,5\n2,-7\n3,900\n",
    "raw.yml": "source: raw.csv\ncolumns: {id: {type: integer}, amount: {type: integer}}",
    "doubled.yml": "columns: {id: {}, amount: {min: 0}}",
    "checks/not_first.sql": "SELECT * FROM doubled WHERE id = 1",
    "assets.py": """
        @qp.table
        def doubled(raw: pd.DataFrame):
            factor = 2
            return raw.assign(amount=raw.amount * factor)

        @qp.check("doubled")
        def modest(doubled: pd.DataFrame):
            return doubled.amount < 1000

        @qp.table
        def broken(raw: pd.DataFrame):
            column = "amuont"
            return raw[column]
    """,
}
PDB, PROMPT = "(Pdb) ", ">>> "


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path).write(FILES)
    folder.build("raw")
    return folder


@pytest.fixture
def terminal(folder):
    """Starts a command. `say` types a line once the prompt shows, and gives what was printed before it."""
    children = []

    def start(*arguments):
        command = ["-m", "quality_pipeline.cli", *arguments, str(folder.path)]
        child = pexpect.spawn(
            sys.executable, command, encoding="utf-8", timeout=120, env=os.environ | {"TERM": "xterm"}
        )
        children.append(child)

        def say(prompt, line):
            child.expect_exact(prompt)
            child.sendline(line)
            return child.before

        def end():
            child.expect(pexpect.EOF)
            child.close()
            return child.exitstatus, child.before

        return say, end

    yield start
    for child in children:
        child.close(force=True)


def test_it_stops_in_the_function_and_then_shows_the_verdict(folder, terminal):
    say, end = terminal("debug", "doubled")
    assert "-> factor = 2" in say(PDB, "p raw.amount.tolist()")
    assert folder.build("raw", force=True)["raw"].ok  # the store is not held meanwhile
    assert "[5, -7, 900]" in say(PDB, "continue")
    code, output = end()
    assert (code, folder.store.tables()) == (1, ["raw"])
    assert "amount_min" in output


@pytest.mark.slow
def test_the_shell_has_the_inputs_the_candidate_and_every_offender(folder, terminal):
    say, end = terminal("debug", "--shell", "doubled")
    assert "the rows that broke a check" in say(PROMPT, "len(raw), candidate.amount.tolist(), result.ok")
    assert "(3, [10, -14, 1800], False)" in say(PROMPT, "dict(zip(offenders._failed_checks, offenders.id.tolist()))")
    assert "{'amount_min': 2, 'modest': 3, 'not_first': 1}" in say(PROMPT, "exit()")
    assert (end()[0], folder.store.tables()) == (1, ["raw"])


@pytest.mark.slow
def test_build_stops_at_a_crash_in_the_users_own_frame(terminal):
    say, end = terminal("build", "--pdb", "--select", "broken")
    assert "KeyError" in say(PDB, "p column.upper()")
    assert "'AMUONT'" in say(PDB, "quit")
    assert end()[0] == 1


@pytest.mark.parametrize(
    ("arguments", "typed", "code", "shown"),
    [
        (["doubled"], "quit\n", 0, "-> factor = 2"),
        (["broken"], "continue\np column.upper()\nquit\n", 1, "'AMUONT'"),
        (["broken", "--shell"], "len(raw) * 111\n", 1, "333"),
        (["RAW"], "accepted.amount.tolist()\n", 0, "[5, -7, 900]"),
        (["doubeld"], "", 2, "Did you mean `doubled`?"),
    ],
)
def test_other_ways_through(folder, arguments, typed, code, shown):
    run = CliRunner().invoke(main, ["debug", *arguments, str(folder.path)], input=typed, catch_exceptions=False)
    assert (run.exit_code, shown in run.output) == (code, True), run.output


def test_the_offenders_of_a_check_that_reads_its_partitions_bounds(tmp_path):
    files = {
        "days.sql": "SELECT DATE '2024-01-01' AS day, 7 AS n",
        "days.yml": "timezone: UTC\npartitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-01}",
        "checks/early.sql": "SELECT * FROM days WHERE day < $partition_end",
    }
    arguments = ["debug", "days", str(Folder(tmp_path).write(files).path)]
    run = CliRunner().invoke(main, arguments, input="(offenders.n * 111).tolist()\n", catch_exceptions=False)
    assert (run.exit_code, "[777]" in run.output) == (1, True), run.output


def test_an_input_that_was_never_built_is_named(tmp_path):
    run = CliRunner().invoke(main, ["debug", "doubled", str(Folder(tmp_path).write(FILES).path)])
    assert (run.exit_code, "raw has not been built" in run.stderr) == (2, True)
