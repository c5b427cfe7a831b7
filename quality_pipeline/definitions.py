"""The code location: the shipped pipelines, and the resources that they and users' own ops share."""

from pathlib import Path

import dagster as dg

import quality_pipeline as qp
from quality_pipeline.orchestration.io_manager import duckdb_resource
from quality_pipeline.orchestration.pipeline import store_beside

PACKAGE = Path(__file__).parent
# Where the default store is: in the checkout or, for an installed package, which holds its own data, where it is run.
HOME = Path.cwd() if (PACKAGE / "data").is_dir() else PACKAGE.parent

store = store_beside(HOME)

defs = dg.Definitions.merge(
    qp.load_pipeline(PACKAGE / "pipelines", store=store),
    dg.Definitions(
        resources={"io_manager": store, "duckdb": duckdb_resource(store.open(), HOME)},
        # A process for each step costs two seconds, and the engines already use every core.
        executor=dg.in_process_executor,
    ),
)
