"""The sensor that shows each table's condition in the UI, which also changes between runs."""

import json
from datetime import UTC, datetime

import dagster as dg

from quality_pipeline.gate.content import digest
from quality_pipeline.orchestration import settings
from quality_pipeline.orchestration.jobs import impatient_store, name_of
from quality_pipeline.orchestration.naming import STORE_KEY, asset_key
from quality_pipeline.planning.conditions import read_conditions
from quality_pipeline.project.model import Project
from quality_pipeline.stores.waiting import StoreBusy

STORE_SECONDS = 2
# It plans and queries the tables, so it looks less often than the sensors that only read records.
SLOWER = 10


def condition_sensor(project: Project) -> dg.SensorDefinition:
    name = name_of(project.folder)

    @dg.sensor(
        name=f"{name}_conditions",
        description=f"Records an observation on a table of {name} whenever its condition has changed.",
        minimum_interval_seconds=SLOWER * settings.sensor_seconds(),
        required_resource_keys={STORE_KEY},
        default_status=settings.sensor_status(),
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        try:
            tables = list(read_conditions(project, impatient_store(context, STORE_SECONDS), datetime.now(UTC)))
        except StoreBusy:
            return dg.SkipReason("The store is in use.")
        before = json.loads(context.cursor or "{}")
        # A run may have shown another condition in between, so each attempt counts as a change.
        now = {
            found.table.name: digest(
                str(found.condition), max((s.attempted_at for s in found.records.summaries), default="")
            )[:8]
            for found in tables
        }
        events = [
            dg.AssetObservation(asset_key(t.table), str(t.condition), metadata=t.condition.to_dict())
            for t in tables
            if now[t.table.name] != before.get(t.table.name)
        ]
        return dg.SensorResult(asset_events=events, cursor=json.dumps(now))

    return sensor
