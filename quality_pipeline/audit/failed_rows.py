"""Every failing row with its reasons, as a Parquet file or as CSV that a spreadsheet opens safely."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from quality_pipeline.atomic import replacing
from quality_pipeline.audit.audit import Audit
from quality_pipeline.audit.quarantine import FAILED_CHECKS
from quality_pipeline.contracts.types import NUMBERS, STRING
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.formulas import guard_formulas
from quality_pipeline.errors import QualityPipelineError, QueryError
from quality_pipeline.results import MASK


def check_target(target: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before the audit, a file that must not or cannot be written."""
    if re.match(r"[A-Za-z][\w+.-]+:/", target.as_posix()):  # what is left of a URL in a path
        raise QualityPipelineError("The failed rows cannot go to a URL. Name a .csv or .parquet file on this machine.")
    if target.suffix.lower() not in (".csv", ".parquet") or target.is_dir():
        raise QualityPipelineError(f"The failed rows cannot go to {target}. Name a .csv or .parquet file.")
    for path in inputs:
        if path.is_dir() and target.resolve().is_relative_to(path.resolve()):
            raise QualityPipelineError(f"The failed rows would go into {path}, which is checked. Name another folder.")
        if target.exists() and path.exists() and os.path.samefile(path, target):
            raise QualityPipelineError(f"The failed rows would overwrite {path}, which is an input. Name another file.")


def write_failed_rows(found: Audit, target: Path) -> None:
    """With no failing rows the file has no rows, so that an earlier run's are never taken for this one's."""
    as_csv = target.suffix.lower() == ".csv"
    try:
        engine, rows = found.engine, _redacted(found, as_text=as_csv)
        if as_csv:
            engine, rows = engine.local, guard_formulas(engine.local, engine.local.bring(engine, rows))
        batches = engine.stream(rows)
        with replacing(target) as staged:
            _write(batches, staged, as_csv=as_csv)
    except QueryError as error:
        raise QualityPipelineError(f"Cannot write {target}: {found.redactor.error(error)}") from None


def _redacted(found: Audit, *, as_text: bool) -> Relation:
    """The failing rows, masked in the engine as `Redactor.rows` masks a sample."""
    rows, redactor, dialect = found.failing_rows(), found.redactor, found.engine.dialect
    signs, mask = redactor.suspicious(found.checks), dialect.cast(dialect.text(MASK), STRING)
    mistyped = {check.column for check in signs if check.rule == "type"}
    reasons = f"',' || {dialect.name(FAILED_CHECKS)} || ','"
    suspect = " OR ".join(f"position({dialect.text(f',{check.name},')} IN ({reasons})) > 0" for check in signs)
    outputs = {}
    for name, kind in rows.columns.items():
        text = dialect.cast(dialect.name(name), STRING)
        if redactor.hides(name):
            outputs[name] = (mask, STRING)
        elif suspect and (kind == STRING or name in mistyped) and redactor.hides_text(name):
            outputs[name] = (f"CASE WHEN {suspect} THEN {mask} ELSE {text} END", STRING)
        elif as_text and kind.kind not in NUMBERS:
            outputs[name] = (text, STRING)
        else:
            outputs[name] = (dialect.name(name), kind)
    return found.engine.select(rows.sql, outputs)


def _write(batches: pa.RecordBatchReader, path: Path, *, as_csv: bool) -> None:
    from pyarrow.csv import CSVWriter
    from pyarrow.parquet import ParquetWriter

    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8 if as_csv else b"")  # without it Excel does not read UTF-8
        with (CSVWriter if as_csv else ParquetWriter)(file, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
