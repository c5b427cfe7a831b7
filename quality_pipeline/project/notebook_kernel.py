"""Running a notebook on its input tables, in a kernel of this same Python that nothing else can reach."""

from __future__ import annotations

import copy
import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from quality_pipeline.errors import OwnCodeError, import_extra
from quality_pipeline.project.model import TableSpec, shown
from quality_pipeline.project.notebooks import INPUTS_TAG, Notebook

_LOAD = """\
import pathlib as _pathlib, pickle as _pickle
_exchange = _pathlib.Path({folder!r})
globals().update(_pickle.loads((_exchange / "inputs").read_bytes()))"""
_SAVE = 'if {name!r} in globals():\n    (_exchange / "output").write_bytes(_pickle.dumps(globals()[{name!r}]))'

# papermill's messages quote what cells print and raise.
logging.getLogger("papermill").setLevel(logging.CRITICAL + 1)


def run_notebook(
    notebook: Notebook,
    tables: Mapping[str, Any],
    table: TableSpec,
    partition: str | None,
    *,
    sensitive: bool,
    keep: Callable[[Any], Path] | None = None,
) -> Any:
    """The notebook's output. `keep` gets the executed notebook, also after a failure, and says where it put it."""
    nbformat = import_extra("nbformat", "notebooks")
    document = copy.deepcopy(notebook.document)
    header = next(index for index, cell in enumerate(document.cells) if _is_header(cell))
    values = {**tables, "partition": partition}
    with tempfile.TemporaryDirectory(prefix="qp-") as folder:
        exchange = Path(folder)
        (exchange / "inputs").write_bytes(pickle.dumps(values))
        document.cells[header].source = f"{notebook.preamble}\n{_LOAD.format(folder=folder)}"
        document.cells.append(nbformat.v4.new_code_cell(_SAVE.format(name=table.name)))
        document, failure = _execute(document, exchange, table.file.parent, sensitive)
        del document.cells[-1]
        document.cells[header].source = f"{notebook.preamble}\n# From the pipeline: {', '.join(values)}".strip()
        kept = f"\nThe executed notebook is {shown(keep(document))}" if keep else ""
        if failure:
            raise OwnCodeError(f"{shown(table.file)}{failure}{kept}")
        if not (exchange / "output").exists():
            raise OwnCodeError(f"{shown(table.file)} has no output. Assign the table to `{table.name}`.{kept}")
        try:
            return pickle.loads((exchange / "output").read_bytes())
        except Exception:  # an object of a class that only the notebook has
            raise OwnCodeError(f"{shown(table.file)}: `{table.name}` is not a frame.{kept}") from None


def _is_header(cell: Any) -> bool:
    return cell.cell_type == "code" and INPUTS_TAG in cell.metadata.get("tags", ())


def _execute(document: Any, exchange: Path, folder: Path, sensitive: bool) -> tuple[Any, str | None]:
    """The notebook as far as it ran, and why it stopped."""
    papermill, nbformat = import_extra("papermill", "notebooks"), import_extra("nbformat", "notebooks")
    import_extra("ipykernel", "notebooks")
    from nbclient.exceptions import DeadKernelError

    _, document = nbformat.validator.normalize(nbformat.v4.upgrade(document), version=4, version_minor=5)
    source, executed, failure = exchange / "source.ipynb", exchange / "executed.ipynb", None
    nbformat.write(document, source)
    try:
        papermill.execute_notebook(
            source,
            executed,
            kernel_name="python3",
            language="python",
            progress_bar=False,
            iopub_timeout=600,  # a busy machine may need more than the usual 4 s to pass on a cell's output
            kernel_manager_class=_kernel_manager(exchange, folder),
        )
    except papermill.PapermillExecutionError as error:
        text = "(its text is withheld: the table has sensitive columns)" if sensitive else error.evalue
        failure = f", cell {error.cell_index + 1}: {error.ename}: {text}"
    except (DeadKernelError, RuntimeError):
        failure = ": the kernel died. It may have run out of memory."
    document = nbformat.read(executed, as_version=4)
    for number, cell in enumerate(document.cells, 1):
        # papermill takes sys.exit(0) for success, which would leave an output that is half made.
        if not failure and any(output.output_type == "error" for output in cell.get("outputs", ())):
            failure = None if "raises-exception" in cell.metadata.get("tags", ()) else f", cell {number}: it exited."
    return document, failure


def _kernel_manager(exchange: Path, folder: Path) -> type:
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager

    class Private(AsyncKernelManager):
        """Needs no registered kernel, and talks through socket files where the system has them."""

        def __init__(self, **options: Any) -> None:
            address = {"transport": "ipc", "ip": str(exchange / "k")} if os.name == "posix" else {"ip": "127.0.0.1"}
            super().__init__(**options, **address, connection_file=str(exchange / "kernel.json"))

        @property
        def kernel_spec(self) -> KernelSpec:
            command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
            return KernelSpec(argv=command, language="python")

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            # The kernel echoes what subprocesses print. That belongs in the notebook, not in a report or log.
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            paths = os.pathsep.join(os.path.abspath(path) for path in sys.path)
            own = {"PYTHONPATH": paths, "IPYTHONDIR": str(exchange), "PYTHONDONTWRITEBYTECODE": "1"}
            await super().start_kernel(**options | quiet | {"cwd": str(folder), "env": os.environ | own})

    return Private
