"""The other commands and the testing kit, with a table that grows."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import quality_pipeline as qp
from quality_pipeline.gate.inputs import Reader
from quality_pipeline.gate.request import Request
from quality_pipeline.planning.arrivals import ArrivalCursor, arrivals
from quality_pipeline.planning.run_planning import RunPlanner, read_states
from quality_pipeline.project.graph import load_project
from quality_pipeline.stores.transaction import Transaction
from quality_pipeline.testing import assert_idempotent, assert_tables_equal
from quality_pipeline.testing.debugging import Frames, staged
from quality_pipeline_tests.growing.feeds import declare, deliver, failures

pytestmark = pytest.mark.slow
HISTORY = "{history: [id], newest: at}"


def test_the_sensor_sees_each_new_file_once(folder):
    def arrived():
        project, now = load_project(folder.path), datetime.now(UTC) + timedelta(minutes=1)
        planner = RunPlanner(project, folder.store, read_states(project, folder.store), now)
        return [part.label for part in arrivals(planner, ArrivalCursor(), 0)]

    deliver(declare(folder, "append"), "1,1,a")
    (folder.path / "in/00.csv").unlink()
    assert arrived() == []
    folder.write({"in/01.csv": "id,at,name\n2,1,b\n"})
    assert arrived() == ["t"]
    folder.build()
    assert arrived() == []


def test_two_runs_at_once_load_a_batch_once(on_store):
    deliver(declare(on_store, "append"), "1,1,a")
    on_store.write({"in/01.csv": "id,at,name\n2,1,b\n"})
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda _: on_store.outcomes(force=True)["t"], range(2)))
    assert (sorted(outcomes), len(on_store.rows("t"))) == (["published", "unchanged"], 2)


def test_the_fixture_takes_a_batch_or_the_published_rows(folder, materialize):
    declare(folder, HISTORY).write({"u.sql": "select name from t where valid_to is null"})
    changes = [{"id": 1, "at": 1, "name": "a"}, {"id": 1, "at": 2, "name": "b"}]
    run = materialize(folder.path, "t", "u", inputs={"t": changes})
    assert_tables_equal(run["u"], {"name": ["b"]})
    assert_idempotent(run)
    given = [{**changes[0], "valid_from": 1, "valid_to": None}]
    assert_tables_equal(materialize(folder.path, "u", inputs={"t": given})["u"], {"name": ["a"]})


def test_debug_shows_the_rows_of_the_batch_that_failed(folder):
    deliver(declare(folder, HISTORY), "1,1,a")
    deliver(folder, "2,1,b", "2,1,c")
    project = load_project(folder.path)
    with Transaction(folder.store) as transaction:
        attempt = staged(Request(project, project.table("t")), transaction)
        frames = Frames(attempt, Reader(transaction)).audited()
    assert sorted(frames["offenders"]["name"]) == sorted(frames["candidate"]["name"]) == ["b", "c"]


def test_a_contract_with_write_checks_a_batch_and_goes_through_odcs(folder):
    contract = qp.Contract.load(declare(folder, HISTORY).path / "t.yml")
    batch = pd.DataFrame({"id": [1, 1, None], "at": [1, 1, 1], "name": ["a", "b", "c"]})
    assert failures(qp.validate(batch, contract)) == {"write_key": 1, "write_tie": 2}
    folder.write({"odcs/t.odcs.yaml": contract.to_odcs().text})
    assert qp.Contract.load(folder.path / "odcs/t.odcs.yaml").write == contract.write
