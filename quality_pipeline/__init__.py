"""Tables that are staged, audited and only then published. Each name is imported on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from quality_pipeline import lazy

if TYPE_CHECKING:
    from quality_pipeline.audit.probes import distinct_values_in_column as distinct_values_in_column
    from quality_pipeline.audit.probes import duplicates_in_column as duplicates_in_column
    from quality_pipeline.audit.probes import exists_row_where as exists_row_where
    from quality_pipeline.audit.probes import nulls_in_columns as nulls_in_columns
    from quality_pipeline.audit.probes import range_in_column as range_in_column
    from quality_pipeline.audit.validate import validate as validate
    from quality_pipeline.contracts.model import Column as Column
    from quality_pipeline.contracts.model import Contract as Contract
    from quality_pipeline.engines.handle import Table as Table
    from quality_pipeline.errors import ContractError as ContractError
    from quality_pipeline.errors import DataQualityError as DataQualityError
    from quality_pipeline.errors import QualityPipelineError as QualityPipelineError
    from quality_pipeline.orchestration.component import PipelineComponent as PipelineComponent
    from quality_pipeline.orchestration.io_manager import DuckDBResource as DuckDBResource
    from quality_pipeline.orchestration.io_manager import StoreIOManager as StoreIOManager
    from quality_pipeline.orchestration.jobs import job as job
    from quality_pipeline.orchestration.operations import drop as drop
    from quality_pipeline.orchestration.operations import replay as replay
    from quality_pipeline.orchestration.operations import rollback as rollback
    from quality_pipeline.orchestration.operations import versions as versions
    from quality_pipeline.orchestration.operations import waive as waive
    from quality_pipeline.orchestration.pipeline import load_pipeline as load_pipeline
    from quality_pipeline.orchestration.schedules import schedule as schedule
    from quality_pipeline.project.decorators import check as check
    from quality_pipeline.project.decorators import table as table
    from quality_pipeline.results import CheckResult as CheckResult
    from quality_pipeline.results import TableResult as TableResult
    from quality_pipeline.sql_checks.outputs import ConsoleOutput as ConsoleOutput
    from quality_pipeline.sql_checks.run import run_sql_checks as run_sql_checks
    from quality_pipeline.stores.urls import open_store as open_store

__getattr__, __dir__, __all__ = lazy.attach(__name__, __file__)
