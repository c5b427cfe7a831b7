"""The stored form of a state: a JSON object with an explicit schema, and the migrations from earlier formats.

The keys here are what users' stores hold, so they stay when an attribute is renamed. A key that a record lacks takes
its attribute's default, and an unknown key is ignored. So a new key with a safe default needs no new format; a change
of meaning needs one, and a migration.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from quality_pipeline.errors import StoreError
from quality_pipeline.results import CheckResult, TableResult
from quality_pipeline.stores.records import (
    FORMAT,
    EarlierVersion,
    Progress,
    Publish,
    Rollback,
    State,
    StateSummary,
    Version,
    VersionLog,
    Waiver,
)

Stored = dict[str, Any]


@dataclass(frozen=True)
class Schema:
    """How one kind of record is stored. `nested` has the schema of each key that holds a record, or a list of them.

    A key is read into the attribute of the same name, unless `attributes` names another.
    """

    kind: type
    keys: str
    nested: Mapping[str, Schema] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)

    def dump(self, record: Any) -> Stored:
        stored = {key: getattr(record, self.attributes.get(key, key)) for key in self.keys.split()}
        return stored | {key: _each(schema.dump, stored[key]) for key, schema in self.nested.items()}

    def load(self, stored: Stored) -> Any:
        stored = stored | {key: _each(schema.load, stored[key]) for key, schema in self.nested.items() if key in stored}
        return self.kind(**{self.attributes.get(key, key): stored[key] for key in self.keys.split() if key in stored})


CHECK = Schema(CheckResult, "name column rule status failed_rows message sample sql file")
ATTEMPT = Schema(
    TableResult,
    "table partition outcome reason rows quarantined seconds checks file error own_fault audited standing",
    nested={"checks": CHECK},
)
PROGRESS = Schema(Progress, "layout serials files events events_from cursor cursor_column cursor_code batch")
VERSION = Schema(
    Version,
    "content fingerprint fingerprint_format files columns sensitive layout rows quarantined absent owns_quarantine "
    "format_1_sensitive published_at order checksum pipeline replacements progress",
    nested={"progress": PROGRESS},
)
PUBLISH = Schema(Publish, "number at cause reason user")
EARLIER = Schema(
    EarlierVersion,
    "publish version replaced_by replaced_at rows_in quarantine_in patched",
    nested={"publish": PUBLISH, "version": VERSION},
)
LOG = Schema(VersionLog, "current earlier first last kept_since", nested={"current": PUBLISH, "earlier": EARLIER})
ROLLBACK = Schema(Rollback, "to contents reason user at")
WAIVER = Schema(Waiver, "check content failed_rows reason user at")
STATE = Schema(
    State,
    "table partition attempt attempted_at run_id version errors_redacted log rollback rejected_content serial waivers "
    "comments",
    nested={"attempt": ATTEMPT, "version": VERSION, "log": LOG, "rollback": ROLLBACK, "waivers": WAIVER},
)


def _from_format_1(state: Stored) -> Stored:
    """A fingerprint cannot be converted, only compared in its own format. The next build records the new one."""
    version = state["version"]
    version = version and version | {"fingerprint_format": 1, "format_1_sensitive": version["sensitive"]}
    attempt = state["attempt"]
    if attempt and attempt["reason"].startswith(("checks changed", "others write it")) and not attempt["quarantined"]:
        attempt = attempt | {"audited": "published"}
    return state | {"attempt": attempt, "version": version, "errors_redacted": state["discreet"]}


# Each gives the next format.
MIGRATIONS = {1: _from_format_1}
# A state's JSON starts with its summary, which can so be read without parsing the rest.
_HEAD = f'{{"format": {FORMAT}, "summary": '
_DECODER = json.JSONDecoder()


def dump_state(state: State) -> str:
    return json.dumps({"format": FORMAT, "summary": state.summary, **STATE.dump(state)})


def load_state(text: str) -> State:
    stored = json.loads(text)
    if stored["format"] > FORMAT:
        raise StoreError(
            f"The records of {stored.get('table')} have format {stored['format']}, and this version of "
            f"quality-pipeline reads formats up to {FORMAT}. Upgrade quality-pipeline."
        )
    for number in range(stored["format"], FORMAT):
        stored = MIGRATIONS[number](stored)
    state: State = STATE.load(stored)
    return state


def load_summary(text: str) -> StateSummary:
    if not text.startswith(_HEAD):
        return load_state(text).summary
    return StateSummary(*_DECODER.raw_decode(text, len(_HEAD))[0])


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    return [convert(item) for item in value] if isinstance(value, list) else value and convert(value)
