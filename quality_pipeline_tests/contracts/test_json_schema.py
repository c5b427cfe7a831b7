import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from quality_pipeline.contracts import json_schema
from quality_pipeline_tests.contracts.test_odcs import EVERYTHING

SCHEMA = json.loads(json_schema.schema_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
SHIPPED = Path(json_schema.__file__).with_name(json_schema.FILE_NAME)


def as_an_editor_reads(text):
    return json.loads(json.dumps(yaml.safe_load(text), default=str))


def test_the_shipped_file_is_current():
    fix = f"Run: quality-pipeline contract-schema > quality_pipeline/contracts/{SHIPPED.name}"
    assert json.loads(SHIPPED.read_text()) == SCHEMA, fix


def test_valid_contracts_fit():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for text in [EVERYTHING, *(path.read_text() for path in SHIPPED.parents[1].glob("pipelines/*/*.yml"))]:
        VALIDATOR.validate(as_an_editor_reads(text))


@pytest.mark.parametrize(
    "text",
    [
        "colums: {}",
        "columns: {a: {type: int}}",
        "columns: {a: {min: {value: 1, on_failure: drop}}}",
        "checks: [{rows: {min: 1}, tolerance: 1}]",
        "read: {separator: ';'}",
    ],
)
def test_mistakes_are_marked(text):
    assert not VALIDATOR.is_valid(as_an_editor_reads(text))
