"""The code location: the shipped pipelines, and the resources that they and users' own ops share."""

from pathlib import Path

import dagster as dg

import quality_pipeline as qp
from quality_pipeline.orchestration.io_manager import duckdb_resource
from quality_pipeline.orchestration.pipeline import store_beside

PACKAGE = Path(__file__).parent

store = store_beside(PACKAGE.parent)

defs = dg.Definitions.merge(
    qp.load_pipeline(PACKAGE / "pipelines", store=store),
    dg.Definitions(
        resources={"io_manager": store, "duckdb": duckdb_resource(store.open(), PACKAGE.parent)},
        # A process for each step costs two seconds, and the engines already use every core.
        executor=dg.in_process_executor,
    ),
)
