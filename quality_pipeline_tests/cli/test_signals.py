"""Ctrl-C and SIGTERM stop a range at once, whether or not its steps run in Dagster."""

import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.slow

SLOW = """
    import pathlib, time

    @qp.table
    def t({parameters}):
        if len(list(pathlib.Path(__file__).parent.glob("began*"))) == 1:
            pathlib.Path(__file__).with_name("began again").touch()
            time.sleep(90)
        pathlib.Path(__file__).with_name("began").touch()
        return pd.DataFrame({{"d": [pd.Timestamp("2024-01-01")]}})
"""


@pytest.mark.parametrize("parameters", ["", "context"])
@pytest.mark.parametrize(
    ("number", "code", "on_ctrl_c"),
    [
        pytest.param(signal.SIGINT, 130, signal.SIG_DFL, id="ctrl-c"),
        pytest.param(signal.SIGTERM, 143, signal.SIG_DFL, id="sigterm"),
        pytest.param(signal.SIGTERM, 143, signal.SIG_IGN, id="sigterm-in-a-scripts-background"),
    ],
)
def test_a_signal_ends_the_build(folder, parameters, number, code, on_ctrl_c):
    def set_handlers():
        signal.signal(signal.SIGINT, on_ctrl_c)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    contract = "timezone: UTC\npartitions: {every: day, column: d, start: 2024-01-01, end: 2024-01-04}"
    folder.write({"t.yml": contract, "assets.py": SLOW.format(parameters=parameters)})
    command = [sys.executable, "-m", "quality_pipeline.cli", "build", folder.path, "--store", folder.url]
    with subprocess.Popen(command, preexec_fn=set_handlers) as build:
        while build.poll() is None and not (folder.path / "began again").exists():
            time.sleep(0.05)
        build.send_signal(number)
        assert build.wait(60) == code
    with folder.store.session(read_only=True) as session:
        assert session.states("t").keys() == {None, "2024-01-01"}
    assert len(folder.rows("t")) == 1
