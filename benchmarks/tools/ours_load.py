"""A frame published to PostgreSQL as a plain Dagster asset."""

import uuid

import dagster as dg

import quality_pipeline as qp


def prepare(job):
    frame = job.frame()
    asset = dg.asset(name=f"loaded_{uuid.uuid4().hex}")(lambda: frame)
    resources = {"io_manager": qp.StoreIOManager(url=job.url)}
    dg.materialize([dg.asset(name="warm_up")(lambda: frame.head())], resources=resources)  # for the imports
    return lambda: dg.materialize([asset], resources=resources)


def counts(result, job):
    assert result.success
    return {}
