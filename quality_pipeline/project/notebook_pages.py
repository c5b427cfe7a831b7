"""Where and how an executed notebook is kept."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from quality_pipeline.contracts.partitions import Window
from quality_pipeline.errors import StoreError, import_extra
from quality_pipeline.project.model import TableSpec
from quality_pipeline.stores.records import Version

NOTEBOOKS_VARIABLE = "QUALITY_PIPELINE_NOTEBOOKS"
KEPT_RUNS = 20


def _page(table: TableSpec, window: Window | None, started: datetime) -> Path:
    """The HTML of the attempt that began at `started`. The .ipynb that Dagster's UI shows lies beside it."""
    name = started.astimezone(UTC).strftime("%Y%m%dT%H%M%S%fZ.html")
    return _folder(table) / (window.key.replace(":", "") if window else "") / name


def _folder(table: TableSpec) -> Path:
    return Path(os.environ.get(NOTEBOOKS_VARIABLE) or table.file.parent / "_notebooks").absolute() / table.name


def published_page(table: TableSpec, window: Window | None, version: Version | None) -> Path | None:
    """The page of the run that made `version`, if a notebook did."""
    if not version or not version.published_at:
        return None
    page = _page(table, window, datetime.fromisoformat(version.published_at))
    return page if page.exists() else None


def keep_page(
    table: TableSpec, window: Window | None, now: datetime, published: Version | None, document: Any, *, sensitive: bool
) -> Path:
    """Write the page, and remove the oldest ones, but never that of the `published` rows."""
    page = _page(table, window, now)
    _write(page, document, table.name, sensitive=sensitive)
    pages = sorted(file for file in page.parent.iterdir() if re.fullmatch(r"\d{8}T\d{12}Z\.html", file.name))
    for old in set(pages[:-KEPT_RUNS]) - {page, published_page(table, window, published)}:
        with suppress(OSError):
            old.unlink()
            old.with_suffix(".ipynb").unlink()
    return page


def withhold_outputs(table: TableSpec) -> None:
    """Write the table's kept pages again without their outputs, for when it has become sensitive."""
    for file in _folder(table).rglob("*Z.ipynb"):
        document = import_extra("nbformat", "notebooks").read(file, 4)
        _write(file.with_suffix(".html"), document, table.name, sensitive=True)


def _write(page: Path, document: Any, name: str, *, sensitive: bool) -> None:
    nbformat, nbconvert = import_extra("nbformat", "notebooks"), import_extra("nbconvert", "notebooks")
    if sensitive:  # any output can show a value, a chart too, so only the cells' sources are carried over
        make = {"code": nbformat.v4.new_code_cell, "markdown": nbformat.v4.new_markdown_cell}
        cells = [make[cell.cell_type](cell.source) for cell in document.cells if cell.cell_type in make]
        note = nbformat.v4.new_markdown_cell("*The outputs are withheld: this notebook has sensitive columns.*")
        document = nbformat.v4.new_notebook(cells=[note, *cells], metadata={"language_info": {"name": "python"}})
    # By default the page would load scripts from the internet.
    html, _ = nbconvert.HTMLExporter(require_js_url="", mathjax_url="", mermaid_js_url="").from_notebook_node(
        document, {"metadata": {"name": name}}
    )
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(html, "utf-8")
        nbformat.write(document, page.with_suffix(".ipynb"))
    except OSError as error:
        raise StoreError(
            f"Cannot keep the notebook in {page.parent}: {error.strerror}. Set {NOTEBOOKS_VARIABLE} to another folder."
        ) from None
