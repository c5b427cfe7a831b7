"""Whatever stops a build, readers have the whole old table or the whole new one, and the next build recovers.

QUALITY_PIPELINE_TEST_KILLS sets how many times each test kills a build.
"""

import os
import re
import shutil
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress

import pytest

from quality_pipeline.stores.urls import open_store
from quality_pipeline_tests.stores.drill import Drill, disconnect, finish, phases, processes, spill_and_die, version_in
from quality_pipeline_tests.stores.fixtures import LOCAL, fresh_url
from quality_pipeline_tests.stores.outsiders import NO_ROOM_FOR_A_SESSION, client, leftovers

pytestmark = [pytest.mark.integration, pytest.mark.slow]

KILLS = int(os.environ.get("QUALITY_PIPELINE_TEST_KILLS", 4))


@pytest.fixture(params=[*LOCAL, "postgresql", "delta", "iceberg"])
def url(request, tmp_path):
    return fresh_url(request.param, request, tmp_path / "stores")


def published_once(folder, url, **options):
    drill = Drill(folder, url, **options)
    drill.advance()
    drill.assert_recovers()
    return drill


def moments(preparing, publishing, steps):
    """A quarter while it stages and audits, a quarter while it publishes, and half at exact steps of publishing."""
    for index in range(KILLS):
        share = (index + 0.5) / KILLS
        if index % 2:
            yield None, int(share * steps)
        else:
            yield ("publishing", share * publishing) if index % 4 else ("started", share * preparing), None


def killed(drill, timed, step, **options):
    """False if that was too late: the build had ended."""
    process, pipe = drill.start(at_step=step, **options)
    if timed:
        while pipe.recv() != timed[0]:
            pass
        time.sleep(timed[1])
        process.kill()
    if ended := finish(process, pipe):
        assert ended[0].outcome == "published", ended[0].error
        return False
    assert process.exitcode == -9
    return True


def earlier(timed, step):
    return timed and (timed[0], timed[1] / 2), step and step - 1


@pytest.mark.parametrize("partitioned", [False, True], ids=["whole", "partition"])
def test_a_killed_build(url, tmp_path, partitioned):
    drill, seen = published_once(tmp_path, url, partitioned=partitioned), Counter()
    with drill.watched() as reads:
        drill.advance()
        for timed, step in moments(*phases(*drill.start())):
            drill.advance()
            while not killed(drill, timed, step):
                timed, step = earlier(timed, step)
                drill.advance()
            seen[{drill.version - 1: "old", drill.version: "new"}[drill.seen()]] += 1
            drill.assert_recovers()
    print(f"{url.partition(':')[0]}: {KILLS} kills left {dict(seen)}; {reads.value} outside reads")


@pytest.mark.parametrize("undo", [False, True], ids=["joint commit", "rollback"])
def test_all_tables_of_a_killed_commit_are_old_or_all_are_new(url, tmp_path, undo):
    """Each attempt starts from what the last kill left. A rollback of a rollback gives the later rows again."""
    drill, seen = published_once(tmp_path, url, joint=True), Counter()
    drill.advance()
    drill.assert_recovers()

    def standing():
        with open_store(url).session(read_only=True) as session:  # in a folder, this finishes a decided commit
            [number] = {session.states(table)[None].publish.number for table in ("things", "mirror")}
        [rows] = {drill.seen(), drill.set_aside(), version_in(url, "mirror")}
        return number, rows

    if not undo:
        drill.advance()
    for timed, step in moments(*phases(*drill.start(undo=undo))):
        while True:
            if not undo:
                drill.advance()
            number, rows = old = standing()
            if killed(drill, timed, step, undo=undo):
                break
            timed, step = earlier(timed, step)
        seen[{old: "old", (number + 1, 3 - rows if undo else drill.version): "new"}[standing()]] += 1
    drill.advance()
    drill.assert_recovers()
    print(f"{url.partition(':')[0]}: {KILLS} kills left {dict(seen)}")


def test_a_killed_append_neither_loses_nor_doubles_its_batch(url, tmp_path):
    drill, kills = Drill(tmp_path, url), 0
    contract = "source: 'batch*.csv'\nwrite: append\ncolumns: {id: {type: integer}}"
    (drill.folder / "things.yml").write_text(contract)

    def deliver(batch):
        (drill.folder / f"batch{batch}.csv").write_text(f"id\n{2 * batch}\n{2 * batch + 1}\n")

    deliver(0)
    drill.build()
    deliver(1)
    steps = drill.build()[1]
    for index in range(KILLS):
        deliver(index + 2)
        kills += not drill.build(at_step=steps * index // KILLS)
        assert drill.build()[0].ok
        assert sorted(open_store(url).read("things").id) == list(range(2 * index + 6))
    assert kills


def test_a_first_build_that_is_killed_needs_no_adopting(url, tmp_path):
    drill, steps = Drill(tmp_path, url), 0
    drill.advance()
    for step in range(0, 31, max(1, 30 // KILLS)):
        steps += not drill.build(at_step=step)
        drill.assert_recovers()
        open_store(url).drop("things")
    assert steps


@pytest.fixture(params=[*LOCAL, "postgresql"])
def small_disk(request, tmp_path):
    """A store's URL, and the tmpfs that it is on; None if this user may not mount one."""
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    disk = (server.folder if server else tmp_path) / "disk"
    disk.mkdir(exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield (
            pytest.skip("filling a server's disk needs a mount") if server else fresh_url(request.param, request, disk),
            None,
        )
        return
    try:
        if not server:
            yield fresh_url(request.param, request, disk), disk
            return
        (disk / "space").mkdir()
        os.chown(disk / "space", server.folder.stat().st_uid, -1)
        with server.connect() as connection:
            connection.execute(f"CREATE TABLESPACE small LOCATION '{disk / 'space'}'")
            with server.database("TABLESPACE small") as url:
                yield url, disk
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
            connection.execute("DROP TABLESPACE small")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@contextmanager
def filled(disk, room):
    """The options of a build that has only so many bytes of room."""
    if not disk:
        yield {"file_bytes": room}
        return
    for cache in disk.rglob("pg_internal.init"):  # as PostgreSQL does at moments of its own choosing
        cache.unlink(missing_ok=True)
    with (disk / "ballast").open("wb", buffering=0) as ballast:
        with suppress(OSError):  # a server may write meanwhile, so the free space cannot be asked for beforehand
            while True:
                ballast.write(bytes(1 << 20))
        ballast.truncate(ballast.tell() - room)
    yield {}
    (disk / "ballast").unlink()


def test_a_full_disk(small_disk, tmp_path):
    """With more room each time, so that the disk fills at a later stage, until the build fits."""
    url, disk = small_disk
    drill, failures = published_once(tmp_path, url), 0
    # SQLite's readers need its -shm file, which is there only while some client is.
    with drill.watched(), client(url) if url.startswith("sqlite") else nullcontext() as open_client:
        if open_client:
            open_client.execute("SELECT 1 FROM things LIMIT 1").fetchall()
        drill.advance(note="a longer note " * 5)
        for room in (0, 8_192, *(2**power for power in range(16, 25))):
            with filled(disk, room) as options:
                result, _ = drill.build(**options)
            if result.outcome != "crashed":
                break
            assert "\n" not in result.error
            assert re.search(f"(?i)space|full|too large|I/O|{NO_ROOM_FOR_A_SESSION}", result.error)
            assert drill.seen() in (drill.version - 1, drill.version)
            failures += 1
    assert failures
    drill.assert_recovers()


@pytest.mark.parametrize("kind", ["duckdb", "parquet"])
def test_what_a_killed_build_spilt_to_disk_is_removed(kind, request, tmp_path):
    drill = published_once(tmp_path, fresh_url(kind, request, tmp_path / "stores"))
    process = processes.Process(target=spill_and_die, args=(drill,))
    process.start()
    process.join()
    assert leftovers(drill.url, drill.scratch)
    drill.assert_recovers()


def test_a_dropped_connection(postgres_url, tmp_path):
    drill = published_once(tmp_path, postgres_url)
    drill.advance()
    steps = drill.build(from_start=True)[1]
    with drill.watched():
        for index in range(1, KILLS + 1):
            drill.advance()
            result, _ = drill.build(from_start=True, at_step=steps * index // KILLS - 1, then=disconnect)
            assert result.outcome == "crashed" and result.error.startswith("Lost the connection to postgresql://owner@")
            assert drill.seen() == drill.version - 1
            drill.assert_recovers()


def test_two_writers_take_turns(url, tmp_path):
    drill = published_once(tmp_path, url)
    with drill.watched():
        for round in range(max(2, KILLS // 4)):
            drill.advance()
            builds = [drill.start(force=bool(round % 2)) for _ in range(2)]
            outcomes = sorted(finish(*build)[0].outcome for build in builds)
            assert outcomes == ["published", "published" if round % 2 else "unchanged"]
            drill.assert_recovers()


def test_kills_and_two_writers_in_a_bucket(delta_az_url, tmp_path):
    """On Azurite, whose conditional writes hold in a race."""
    test_a_killed_build(delta_az_url, tmp_path / "kills", partitioned=False)
    test_two_writers_take_turns(f"{delta_az_url}-2", tmp_path / "writers")
