"""A table's quarantine, as another table's SELECT or function reads it."""

from __future__ import annotations

from quality_pipeline.audit.quarantine import FAILED_CHECKS
from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.engines.engine import Relation
from quality_pipeline.gate.inputs import Reader, TableInput
from quality_pipeline.stores.store import QUARANTINE_ID, QUARANTINE_PARTITION, quarantine_name


def quarantined(reader: Reader, source: TableInput) -> Relation:
    """The rows that were set aside, with their values as text. It has the same columns while there are none."""
    engine, contract, versions = (
        reader.engine,
        source.table.contract,
        [version for _, version in reader.versions(source)],
    )
    stored = (
        reader.transaction.read(quarantine_name(source.table.name)) if any(v.quarantined for v in versions) else None
    )
    own = {QUARANTINE_ID: INTEGER} if contract.write else {QUARANTINE_PARTITION: STRING} if contract.partitions else {}
    published = [name for version in versions for name in version.columns] or contract.columns
    kinds = dict.fromkeys(stored.columns if stored else [*published, FAILED_CHECKS], STRING) | own
    values = {
        n: (engine.dialect.cast(engine.dialect.name(n) if stored and n in stored.columns else "NULL", k), k)
        for n, k in kinds.items()
    }
    if not stored:
        return engine.select("(SELECT 1 AS one)", values, "WHERE FALSE")
    keys = ", ".join(map(engine.dialect.text, source.keys or ()))
    return engine.select(stored.sql, values, f"WHERE t.{QUARANTINE_PARTITION} IN ({keys})" if keys else "")
