"""Any split and order of a change feed, with rejections and rollbacks in between, gives what a plain model gives."""

import random
from itertools import chain, pairwise

import pytest

from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.rollback import roll_back

CONTRACT = """
source: in/*.csv
write: %s
max_quarantined: 100%%
columns:
  id: {type: integer}
  at: {type: integer}
  op: {type: string}
  amount: {type: integer, min: {value: 0, on_failure: quarantine}, max: 100}
checks:
  - rows: {min: 0}
"""
WRITES = {
    "append": "append",
    "merge": """{merge: [id], newest: at, delete: "op = 'D'"}""",
    "history": """{history: [id], newest: at, delete: "op = 'D'"}""",
}


def modelled(kind, changes):
    """The table that these changes give, one row at a time in the order of their times."""
    good = [change for change in changes if change[2] == "D" or change[3] >= 0]
    if kind == "append":
        return sorted(good)
    rows, current = [], {}
    for key, at, op, amount in sorted(set(good), key=lambda change: change[1]):
        before = current.get(key)
        if kind == "history" and before and before[2:4] == [op, amount]:
            continue
        if current.pop(key, None):
            before[5] = at
        if op != "D":
            current[key] = [key, at, op, amount, at, None]
            rows.append(current[key])
    return sorted(map(tuple, rows)) if kind == "history" else sorted(tuple(row[:4]) for row in current.values())


def follow_a_feed(folder, kind, seed, batches):
    chance = random.Random(f"{kind} {seed}")
    feed = [
        (chance.randrange(3), at, *(("D", 0) if chance.random() < 0.2 else ("U", chance.choice([1, 1, 2, -1]))))
        for at in range(batches * 3)
    ]
    feed += chance.sample(feed, batches)  # delivered twice
    chance.shuffle(feed)
    cuts = [0, *sorted(chance.sample(range(1, len(feed)), batches - 1)), len(feed)]
    folder.write({"t.yml": CONTRACT % WRITES[kind]})
    loaded, versions, seen, waiting = [], {}, set(), [feed[a:b] for a, b in pairwise(cuts)]
    rollbacks = 1

    def deliver(changes, **flags):
        text = "id,at,op,amount\n" + "".join(",".join(map(str, change)) + "\n" for change in changes)
        folder.write({"in/batch.csv": text})
        file = (folder.path / "in/batch.csv").rename(folder.path / f"in/{chance.random()}.csv")
        result = folder.build(**flags)["t"]
        file.unlink()
        return result

    def holds(batches):
        changes = [change for batch in batches for change in batch]
        assert folder.rows("t") == modelled(kind, changes)
        aside = [c for c in changes if c[2] != "D" and c[3] < 0]
        found = folder.rows("t_quarantine") if aside or "t_quarantine" in folder.store.tables() else []
        assert sorted(row[:4] for row in found) == sorted(tuple(map(str, change)) for change in aside)

    while waiting:
        batch = waiting.pop()
        if chance.random() < 0.3:
            assert deliver([*batch, (9, 99, "U", 101)]).outcome == "rejected"
        result = deliver(batch, force=True)
        assert result.ok, result
        loaded += [] if batch in loaded else [batch]
        holds(loaded)
        with folder.store.session(read_only=True) as session:
            log = session.states("t")[None].log
        versions[log.current.number] = list(loaded)
        earlier = [
            e.publish.number
            for e in log.earlier
            if modelled(kind, chain(*versions[e.publish.number])) != folder.rows("t")
        ]
        if earlier and rollbacks and (chance.random() < 0.4 or not waiting):
            number, rollbacks = chance.choice(earlier), rollbacks - 1
            [attempt] = roll_back(load_project(folder.path), folder.store, ["t"], reason="a test", to=number)
            assert attempt.result.outcome == "published", attempt.result
            waiting += [batch for batch in loaded if batch not in versions[number]]
            loaded = versions[log.current.number + 1] = list(versions[number])
            waiting, loaded = [batch for batch in waiting if batch not in loaded], list(loaded)
            seen.add("rollback")
            holds(loaded)
    assert folder.build()["t"].outcome == "unchanged"
    return seen


def test_a_feed(folder):
    follow_a_feed(folder, "merge", 0, 3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRITES)
def test_a_feed_on_every_store(on_store, kind):
    assert "rollback" in follow_a_feed(on_store, kind, 1, 3 if on_store.url.startswith("sc:") else 5)
