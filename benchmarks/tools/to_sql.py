"""pandas' own way to load a table."""

import uuid

import sqlalchemy


def prepare(job):
    frame, engine = job.frame(), sqlalchemy.create_engine(job.url.replace("postgresql:", "postgresql+psycopg2:"))
    return lambda: frame.to_sql(f"loaded_{uuid.uuid4().hex}", engine, index=False, chunksize=50_000)


def counts(result, job):
    return {}
