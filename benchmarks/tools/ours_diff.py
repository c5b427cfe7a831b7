"""`diff` of two files."""

from quality_pipeline.contracts.model import Contract
from quality_pipeline.diff.files import diff_files


def prepare(job):
    import quality_pipeline.sources.parquet  # noqa: F401  imports are timed for no tool

    return lambda: diff_files(job.path, job.parent, Contract(), job.options["key"])


def counts(diff, job):
    return {"added": diff.added, "removed": diff.removed, "changed": diff.changed, **diff.columns}
