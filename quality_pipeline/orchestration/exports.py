"""A contract's `export` as Dagster assets, downstream of its table."""

from typing import Any

import dagster as dg

from quality_pipeline.orchestration.assets import as_failure, fail, step_runner
from quality_pipeline.orchestration.keys import export_key
from quality_pipeline.orchestration.naming import EXPORT_OPS, STORE_KEY, asset_key, flags_of, group_name
from quality_pipeline.orchestration.ownership import asset_tags, owners_of
from quality_pipeline.project.model import Project, TableSpec
from quality_pipeline.runner.export import Export, exports_of, run_export


def export_keys(table: TableSpec) -> list[dg.AssetKey]:
    return [_key(export) for export in exports_of(table)]


def export_assets(project: Project) -> list[dg.AssetsDefinition]:
    return [_asset(project, export) for table in project.tables.values() for export in exports_of(table)]


def _key(export: Export) -> dg.AssetKey:
    return dg.AssetKey(export_key(export))


def _asset(project: Project, export: Export) -> dg.AssetsDefinition:
    @dg.asset(
        key=_key(export),
        deps=[asset_key(export.table)],
        description=f"All of {export.table.name}, as a file.",
        group_name=group_name(export.table),
        owners=owners_of(export.table),
        tags=asset_tags(export.table),
        kinds={export.suffix[1:]},
        metadata={"export": export.path},
        required_resource_keys={STORE_KEY},
    )
    def step(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        with as_failure(allow_retries=False):
            runner = step_runner(context)
        runner.observer.started(_key(export).to_user_string())
        result = runner.report(run_export(project, export, runner.store, flags_of(context.run.tags)))
        if not result.ok:
            fail(result)
        facts: dict[str, Any] = {"outcome": result.outcome, "reason": result.reason, "dagster/row_count": result.rows}
        return dg.MaterializeResult(metadata=facts)

    EXPORT_OPS[step.op] = (project, export)
    return step
