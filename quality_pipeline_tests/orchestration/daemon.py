"""Dagster's daemon by hand: a test ticks a sensor or schedule, and has the runs that it asks for carried out."""

import dagster as dg

import quality_pipeline as qp
from quality_pipeline.gate.request import Request
from quality_pipeline.orchestration.naming import asset_key
from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.runner import Runner

SALES = """
    source: inbox/{partition}.csv
    timezone: Europe/Amsterdam
    partitions: {every: day, column: day, start: 2024-01-01}
    columns:
      day: {type: date, required: true}
      amount: {type: integer, min: 0}
    """


def day(key, *amounts):
    return {f"inbox/{key}.csv": "day,amount\n" + "".join(f"{key},{amount}\n" for amount in amounts)}


def asked(requests):
    return [(run.partition_key, sorted(key.to_user_string() for key in run.asset_selection)) for run in requests]


class Daemon:
    """Only the cursors and the instance last from one tick to the next, as over a restart."""

    def __init__(self, folder, instance):
        self.folder, self.instance, self.cursors = folder, instance, {}
        self.reload()

    def reload(self, more=lambda defs: dg.Definitions()):
        defs = qp.load_pipeline(self.folder.path, self.folder.url)
        self.defs = dg.Definitions.merge(defs, more(defs))
        self.repository, self.project = self.defs.get_repository_def(), load_project(self.folder.path)

    def sense(self, kind="arrivals"):
        (sensor,) = (sensor for sensor in self.repository.sensor_defs if sensor.name.endswith(kind))
        cursor = self.cursors.get(kind)
        with dg.build_sensor_context(
            self.instance, cursor, repository_def=self.repository, resources=self.defs.resources
        ) as context:
            tick = sensor.evaluate_tick(context)
        self.cursors[kind], self.said = tick.cursor or cursor, tick.skip_message
        return tick.run_requests

    def tick(self, name, at):
        with dg.build_schedule_context(
            self.instance, at, resources=self.defs.resources, repository_def=self.repository
        ) as context:
            return self.repository.get_schedule_def(name).evaluate_tick(context).run_requests

    def build(self, requests):
        """Through the gate alone, which is quick."""
        for request in requests:
            for table in self.project.tables.values():
                if asset_key(table) in request.asset_selection:
                    key = request.tags["dagster/partition"] if table.contract.partitions else None
                    Runner(self.folder.store).build(Request(self.project, table, key))
        return asked(requests)

    def settle(self):
        """What each wave asked for, until the sensor has nothing more."""
        waves = []
        while requests := self.sense():
            waves.append(self.build(requests))
            assert len(waves) < 10
        return waves

    def launch(self, request):
        job = self.repository.get_job(request.job_name)
        return job.execute_in_process(
            instance=self.instance,
            partition_key=request.partition_key,
            asset_selection=request.asset_selection,
            tags=request.tags,
            raise_on_error=False,
        )
