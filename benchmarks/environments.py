"""The peers' own environments, made on first use from pinned packages."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
from pathlib import Path

from benchmarks import CACHE, ROOT

_FRAMES = ["pandas==3.1.2", "pyarrow==27.0.0"]
_UNDECLARED = "importlib-resources==7.1.0"  # pointblank imports it
PACKAGES = {
    "frames": ["pandera==0.37.1", "dataframely==3.1.2", "pointblank==1.1.1", "polars==2.2.0", *_FRAMES, _UNDECLARED],
    "soda": ["soda-duckdb==4.28.0", "soda-postgres==4.28.0", "duckdb==2.0.1", *_FRAMES],
    "gx": ["great-expectations==1.25.0", *_FRAMES],
    "dbt": ["dbt-core==1.10.23", "dbt-duckdb==1.10.1", "duckdb==2.0.1"],
    "dagster": [
        *("dagster==1.13.27", "dagster-duckdb-pandas==0.29.27", "duckdb==2.0.1"),
        *("pandera==0.37.1", "pandas==2.3.3", "pyarrow==27.0.0"),
    ],
    "datacompy": ["datacompy==1.1.0", "polars==1.44.2"],  # the newest Polars that it takes
    "floe": ["floe-python==0.7.0"],
    "tpch": ["tpchgen-cli==4.0.0"],
}
VARIABLES = os.environ | {
    "PYTHONPATH": str(ROOT),
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "SODA_CORE_TELEMETRY_ENABLED": "false",
}


def compile_toolkit() -> None:
    """As pip does for the peers. Python itself may be set to keep no bytecode, and would then compile in every run."""
    compileall.compile_dir(ROOT / "quality_pipeline", quiet=1)


def python(environment: str | None) -> Path:
    """The environment's interpreter; for None, the one that runs the benchmarks."""
    if environment is None:
        return Path(sys.executable)
    folder, wanted = CACHE / "environments" / environment, "\n".join(PACKAGES[environment])
    installed, interpreter = folder / "installed.txt", folder / "bin" / "python"
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing {' '.join(PACKAGES[environment])}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *PACKAGES[environment]], check=True)
        installed.write_text(wanted)
    return interpreter
