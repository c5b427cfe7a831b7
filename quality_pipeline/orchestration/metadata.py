"""What the Dagster UI shows of a table, a publish and a check."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import dagster as dg

from quality_pipeline.condition import Condition
from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.gate.gate import Attempt, preview_of
from quality_pipeline.gate.inputs import TableInput, reading
from quality_pipeline.project.model import TableSpec, shown
from quality_pipeline.project.notebook_pages import published_page
from quality_pipeline.project.notebooks import Notebook
from quality_pipeline.results import CheckResult, TableResult
from quality_pipeline.stores.store import Store

PARTITION_COLUMN = "partition_expr"
# An asset's key is not always its table's name.
TABLE_NAME = "quality_pipeline/table"


def of_table(table: TableSpec, redactor: Redactor) -> dict[str, Any]:
    metadata: dict[str, Any] = {"file": shown(table.file), TABLE_NAME: table.name}
    if table.contract.columns:
        declared = {name: str(column.type or "") for name, column in table.contract.columns.items()}
        metadata["dagster/column_schema"] = _schema(table, declared, redactor)
    if table.contract.partitions:
        metadata[PARTITION_COLUMN] = table.contract.partitions.column
    if table.kind == "sql":
        metadata["sql"] = _code(table.file.read_text("utf-8-sig"))
    return metadata


def of_publish(attempt: Attempt, store: Store) -> dict[str, Any]:
    table, result, version = attempt.request.table, attempt.result, attempt.version
    metadata: dict[str, Any] = {
        # The asset's page shows this until the next materialization, so the condition now is left to observations.
        "condition_when_built": str(result.condition),
        "outcome": result.outcome,
        "reason": result.reason,
        "store": store.url,
        "dagster/table_name": table.name,
        "dagster/partition_row_count" if result.partition else "dagster/row_count": (result.rows or 0)
        - result.quarantined,
        "quarantined": result.quarantined,
    }
    if attempt.state and attempt.state.publish and not attempt.request.table.contract.external:
        metadata["version"] = attempt.state.publish.number
    if version and version.columns:
        metadata["dagster/column_schema"] = _schema(table, version.types, attempt.redactor)
    if attempt.preview:
        metadata["preview"] = _rows(attempt.preview)
    if isinstance(table.body, Notebook) and (page := published_page(table, attempt.request.window, version)):
        metadata["notebook"] = dg.MetadataValue.notebook(str(page.with_suffix(".ipynb")))
        metadata["notebook_html"] = dg.MetadataValue.path(page)
    return metadata


def of_rows(attempt: Attempt, store: Store) -> dict[str, Any]:
    """What only the store can tell: a preview of rows that were left as they are, and the rows of all partitions."""
    request, metadata = attempt.request, dict[str, Any]()
    table = request.table
    if table.contract.external:
        return metadata
    with suppress(QualityPipelineError), reading(store, table.contract.timezone) as reader:  # it is published already
        if request.key:
            metadata["dagster/row_count"] = sum(s.rows for s in reader.session.summaries(table.name) if s.partition)
        if not attempt.preview and attempt.version and attempt.version.rows:
            rows, redactor = reader.rows(TableInput.of(table, request.window)), reader.redactor(request.project, table)
            preview = preview_of(table, reader.engine, rows, redactor, attempt.result.checks)
            metadata |= {"preview": _rows(preview)} if preview else {}
    return metadata


def check_not_run(
    asset: dg.AssetKey, partition: str | None, name: str, last: CheckResult | None, condition: Condition
) -> dg.AssetCheckEvaluation:
    """A check of a table that was left as it is. `last` is its verdict on the published rows, if there is one."""
    verdict = f"Its verdict on the published rows: {last.status}." if last else "It has no verdict on published rows."
    return dg.AssetCheckEvaluation(
        asset_key=asset,
        check_name=name,
        partition=partition,
        passed=bool(last and last.status == "passed"),
        severity=dg.AssetCheckSeverity.ERROR if last and last.blocks else dg.AssetCheckSeverity.WARN,
        description=f"Not run. The table is {condition}. {verdict}",
        metadata={"status": last.status if last else "not run", "audited": "published", **condition.to_dict()},
    )


def check_result(asset: dg.AssetKey, check: CheckResult, result: TableResult) -> dg.AssetCheckResult:
    """`audited` tells a verdict on the candidate from one on the published table, which the UI shows alike."""
    metadata: dict[str, Any] = {"status": check.status, "audited": result.audited}
    if result.outcome == "checked" and result.reason:
        metadata["note"] = result.reason
    if check.failed_rows is not None:
        metadata["failed_rows"] = check.failed_rows
    if check.sample:
        metadata["failing_rows"] = _rows(check.sample)
    if check.sql and check.failed_rows:
        metadata["sql"] = _code(check.sql)
    return dg.AssetCheckResult(
        asset_key=asset,
        check_name=check.name,
        passed=check.status == "passed",
        severity=dg.AssetCheckSeverity.WARN if check.status == "warned" else dg.AssetCheckSeverity.ERROR,
        description=check.message,
        metadata=metadata,
    )


def _schema(table: TableSpec, types: Mapping[str, object], redactor: Redactor) -> dg.TableSchema:
    rules = [rule for rule in table.contract.rules if rule.on_failure != "warn" and not rule.where]
    strict = [rule for rule in rules if not (rule.tolerance and rule.tolerance.amount)]
    required = {rule.column for rule in strict if rule.key == "required"}
    unique = {rule.column for rule in strict if rule.key == "unique"}
    columns = [
        dg.TableColumn(
            name,
            str(kind),
            description=spec.description if (spec := table.contract.columns.get(name)) else None,
            constraints=dg.TableColumnConstraints(nullable=name not in required, unique=name in unique),
            tags={"sensitive": ""} if redactor.hides(name) else None,
        )
        for name, kind in redactor.named(types).items()
    ]
    return dg.TableSchema(columns)


def _rows(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue:
    # As text, since the browser would round a long integer.
    records = [
        dg.TableRecord({name: "" if value is None else str(value) for name, value in row.items()}) for row in rows
    ]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in rows[0]]))


def _code(sql: str) -> dg.MarkdownMetadataValue:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", sql))])
    return dg.MetadataValue.md(f"{fence}sql\n{sql.strip()}\n{fence}")
