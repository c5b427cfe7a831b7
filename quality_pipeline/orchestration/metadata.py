"""What the Dagster UI shows of a table, a publish and a check."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from quality_pipeline.contracts.redaction import Redactor
from quality_pipeline.gate.gate import Attempt
from quality_pipeline.gate.notebook_pages import published_page
from quality_pipeline.project.model import TableSpec, shown
from quality_pipeline.project.notebooks import Notebook
from quality_pipeline.results import CheckResult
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
    if attempt.state and attempt.state.overrides:
        metadata["overrides"] = "\n".join(attempt.state.overrides)
    if version and version.columns:
        metadata["dagster/column_schema"] = _schema(table, version.types, attempt.redactor)
    if attempt.preview:
        metadata["preview"] = _rows(attempt.preview)
    if isinstance(table.body, Notebook) and (page := published_page(attempt.request, version)):
        metadata["notebook"] = dg.MetadataValue.notebook(str(page.with_suffix(".ipynb")))
        metadata["notebook_html"] = dg.MetadataValue.path(page)
    return metadata


def check_result(asset: dg.AssetKey, check: CheckResult, audited: str) -> dg.AssetCheckResult:
    """`audited` tells a verdict on the candidate from one on the published table, which the UI shows alike."""
    metadata: dict[str, Any] = {"status": check.status, "audited": audited}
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
    required = {rule.column for rule in table.contract.rules if rule.key == "required"}
    unique = {rule.column for rule in table.contract.rules if rule.key == "unique"}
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
