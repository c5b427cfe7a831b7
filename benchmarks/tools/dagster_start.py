"""Dagster starting and materializing one asset that does nothing."""

import sys


def prepare(job):
    return [sys.executable, "-c", "import dagster as dg; dg.materialize([dg.asset(name='nothing')(lambda: None)])"]


def counts(output, job):
    return {}
