"""The pytest plugin. Every pytest run loads it, so it imports the toolkit only once its fixture is used."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from quality_pipeline.testing.run import Run


@pytest.fixture
def materialize(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Run]:
    """`materialize(folder, *tables, inputs=, partition=, config=, resources=, now=)` builds in a temporary store.

    `inputs` maps tables to the frames or files that stand in for them. Without `tables`, all are built.
    """
    from quality_pipeline.project.graph import load_project
    from quality_pipeline.testing.run import Run

    def materialize(folder: str | os.PathLike[str], *tables: str, **options: Any) -> Run:
        __tracebackhide__ = True
        return Run.of(load_project(folder), tmp_path_factory.mktemp("store"), tables, **options)

    return materialize
