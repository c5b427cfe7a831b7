"""A store that the first release wrote opens whole, and is up to date. format_1/write.py made the stores."""

import dataclasses
import json
import lzma
import shutil
from pathlib import Path

import pytest

import quality_pipeline as qp
from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.rollback import roll_back
from quality_pipeline.stores import record_format
from quality_pipeline.stores.records import FORMAT, State, Version

pytestmark = pytest.mark.integration

STORES = Path(__file__).parent / "format_1"
DAYS = ["visits[2024-03-30]", "visits[2024-03-31]", "visits[2024-04-01]"]
UP_TO_DATE = dict.fromkeys(["members", *DAYS, "points", "doubled"], "unchanged")


@pytest.fixture
def released(on_store, tmp_path):
    kind = on_store.url.partition(":")[0]
    if kind == "postgresql":
        import psycopg

        with psycopg.connect(on_store.url) as connection:
            connection.execute(lzma.decompress((STORES / "postgresql.sql.xz").read_bytes()))
    elif kind == "sc":
        with on_store.store.session() as session:
            for statement in json.loads(lzma.decompress((STORES / "spark.json.xz").read_bytes())):
                session.engine.fetch(statement.replace("SCHEMA", on_store.store.options.schema))
    else:
        shutil.unpack_archive(STORES / f"{kind}.tar.xz", tmp_path, filter="data")
    shutil.copytree(STORES / "pipeline", on_store.path)
    return on_store


def states(folder, table):
    with folder.store.session(read_only=True) as session:
        return session.states(table)


def test_it_opens_whole_and_its_next_build_rebuilds_nothing(released):
    assert [row[:2] for row in released.rows("members")] == [(1, "a@example.org"), (2, "b@example.org")]
    assert [row[0] for row in released.rows("visits")] == [1, 3]
    assert released.rows("doubled") == [(1, "a@example.org", 6), (2, "b@example.org", 6)]
    assert len(released.rows("members_quarantine")) == len(released.rows("visits_quarantine")) == 1
    assert states(released, "held_back")[None].attempt.check("id_max").sample == [{"id": 2}]
    with released.store.session(read_only=True) as session:
        assert [row.value for row in session.history("members") if row.kind == "steady"] == [2]
    published = states(released, "members")[None].version.published_at

    for _ in range(2):
        assert released.outcomes() == {**UP_TO_DATE, "rates": "checked", "held_back": "rejected"}
    version = states(released, "members")[None].version
    assert (version.published_at, version.fingerprint_format) == (published, FORMAT)


def test_what_changed_since_the_release_built_it_is_built(released):
    released.edit("members.yml", "value: 0", "value: -5")
    outcomes = released.outcomes()
    assert [outcomes[name] for name in ("members", DAYS[2], "points")] == ["published", "unchanged", "published"]
    assert len(released.rows("members")) == 3


@pytest.mark.slow
def test_what_the_release_published_is_version_1(released):
    before = [released.rows(name) for name in ("members", "members_quarantine", "doubled")]
    assert [each.version for each in qp.versions(released.path, "visits", store=released.url)] == [1]
    released.edit("members.yml", "value: 0", "value: -5")
    released.build()
    assert states(released, "members")[None].publish.number == 2
    roll_back(load_project(released.path), released.store, ["members"], reason="too lenient")
    assert [released.rows(name) for name in ("members", "members_quarantine", "doubled")] == before


@pytest.mark.parametrize(
    "name", ["CHECK", "ATTEMPT", "VERSION", "PUBLISH", "EARLIER", "LOG", "ROLLBACK", "WAIVER", "STATE"]
)
def test_every_attribute_is_stored(name):
    schema = getattr(record_format, name)
    stored = {schema.attributes.get(key, key) for key in schema.keys.split()}
    assert stored == {field.name for field in dataclasses.fields(schema.kind)} - {"override"}  # a state gives it


def test_a_record_may_have_keys_that_this_version_does_not_know_and_lack_others():
    text = json.dumps({"format": FORMAT, "table": "t", "later": 1, "version": {"rows": 2, "later": 1}})
    assert record_format.load_state(text) == State(table="t", version=Version(rows=2))


def test_a_later_format_is_refused():
    with pytest.raises(qp.QualityPipelineError, match="Upgrade quality-pipeline"):
        record_format.load_state(json.dumps({"format": FORMAT + 1, "table": "t"}))
