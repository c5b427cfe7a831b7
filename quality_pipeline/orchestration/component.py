"""A pipeline folder as a Dagster Component, for projects made with `dg`."""

import dagster as dg
from pydantic import Field

from quality_pipeline.orchestration.pipeline import load_pipeline
from quality_pipeline.stores.urls import default_url


class PipelineComponent(dg.Component, dg.Model, dg.Resolvable):
    """The tables of a quality-pipeline folder, each staged, audited and only then published."""

    folder: str = Field(default=".", description="The pipeline's folder, from that of this defs.yaml.")
    store: str | None = Field(
        default=None,
        description="The store's URL. By default QUALITY_PIPELINE_STORE, else the project's warehouse.duckdb.",
    )
    deps: dict[str, list[str]] = Field(default={}, description="By table, the keys of assets that must run before it.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        deps = {table: [dg.AssetKey.from_user_string(key) for key in keys] for table, keys in self.deps.items()}
        return load_pipeline(context.path / self.folder, self.store or default_url(context.project_root), deps=deps)
