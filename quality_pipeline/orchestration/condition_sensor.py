"""The sensor that shows each table's condition in the UI, which also changes between runs."""

from datetime import UTC, datetime

import dagster as dg

from quality_pipeline.condition import Condition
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
            tables = read_conditions(project, impatient_store(context, STORE_SECONDS), datetime.now(UTC))
        except StoreBusy:
            return dg.SkipReason("The store is in use.")
        conditions = {asset_key(found.table): found.condition for found in tables}
        events = [
            dg.AssetObservation(key, str(condition), condition.to_dict())
            for key, condition in conditions.items()
            if not _is_shown(condition, key, context.instance)
        ]
        return dg.SensorResult(asset_events=events) if events else dg.SkipReason("No condition has changed.")

    return sensor


def _is_shown(condition: Condition, key: dg.AssetKey, instance: dg.DagsterInstance) -> bool:
    """Whether the asset's latest observation has it. That of a run may be about one partition alone."""
    event = next((record.asset_observation for record in instance.fetch_observations(key, 1).records), None)
    shown = {name: entry.value for name, entry in event.metadata.items()} if event else {}
    return all(shown.get(name) == value for name, value in condition.to_dict().items())
