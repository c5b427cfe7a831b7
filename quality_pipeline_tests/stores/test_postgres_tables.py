"""PostgreSQL tables of the user's own design: a publish leaves exactly the audited rows, or refuses and says why."""

import signal
import threading
import time
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import quality_pipeline as qp
from quality_pipeline.contracts.partitions import Partitions
from quality_pipeline.contracts.types import INTEGER
from quality_pipeline.errors import QualityPipelineError, StoreError
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.stores.test_round_trip import publish

psycopg = pytest.importorskip("psycopg")
pytestmark = pytest.mark.integration

DAYS = Partitions("day", "day", "UTC", datetime(2024, 1, 1, tzinfo=UTC))


@pytest.fixture(scope="module")
def database(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture
def client(database):
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield connection


@pytest.fixture
def store(database, client):
    return qp.open_store(database, wait=5)


def rows(client, sql="SELECT * FROM things"):
    return sorted(client.execute(sql).fetchall())


def trigger(when, body, kind="TRIGGER", timing=""):
    return f"""
        CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;
        CREATE {kind} mine {when} ON things {timing} FOR EACH ROW EXECUTE FUNCTION hook()
    """


def publish_day(store, day, values):
    publish(store, f"SELECT DATE '{day}' AS day, {values}", zone="UTC", part=(DAYS, day))


CHANGE = "UPDATE things SET note = 'x'; RETURN NULL"


@pytest.mark.parametrize(
    ("design", "said"),
    [
        (trigger("BEFORE DELETE", "RETURN NULL"), "hold 3 rows in place of the 2 .* trigger mine"),
        (trigger("BEFORE INSERT", "RETURN NULL"), "hold 0 rows in place of the 2 .* trigger mine"),
        (trigger("BEFORE INSERT", "NEW.note = upper(NEW.note); RETURN NEW"), "values of `note` than .* trigger mine"),
        (trigger("AFTER INSERT", CHANGE), "values of `note`"),
        (trigger("AFTER INSERT", CHANGE, "CONSTRAINT TRIGGER", "INITIALLY DEFERRED"), "values of `note`"),
        (trigger("BEFORE INSERT", "RAISE check_violation USING MESSAGE = NEW.note"), r"hook\(\) line 1.* trigger mine"),
        ("CREATE RULE keep AS ON DELETE TO things DO INSTEAD NOTHING", "hold 3 rows .* rule keep"),
        ("CREATE TABLE archive () INHERITS (things)", "delete those of archive"),
        ("ALTER TABLE things ALTER seen TYPE timestamp(0)", r"values of `seen` .* timestamp\(0\)"),
        ("CREATE DOMAIN whole AS timestamp(0); ALTER TABLE things ALTER seen TYPE whole", "`seen` of type whole"),
        ("ALTER TABLE things ALTER note TYPE varchar(6)", r"values of `note` .* varying\(6\)"),
        ("ALTER TABLE things ALTER note TYPE varchar(3)", r"Truncation.* `note` of type character varying\(3\)"),
        ("ALTER TABLE things ALTER id TYPE int2", "OutOfRange.* `id` of type smallint"),
        ("ALTER TABLE things DROP id, ADD id bigint GENERATED ALWAYS AS (1) STORED", "generated column `id`"),
    ],
    ids=lambda value: "" if " TABLE " in value or "CREATE" in value else value,
)
def test_a_table_that_would_not_hold_the_audited_rows_is_left_as_it_was(store, client, design, said):
    publish(store, "SELECT 1 AS id, 'old' AS note, TIMESTAMP '2024-01-01' AS seen")
    client.execute(design)
    before = rows(client)
    with pytest.raises(StoreError, match=f"^Cannot publish .*{said}") as raised:
        publish(store, "SELECT range + 77777 id, 'secret  ' note, TIMESTAMP '2024-01-01 0:0:0.6' seen FROM range(2)")
    assert rows(client) == before
    assert "secret" not in str(raised.value).lower() and "7777" not in str(raised.value)


def test_triggers_and_narrow_columns_that_change_nothing_are_welcome(store, client):
    client.execute("""
        CREATE TABLE log (id int);
        CREATE TABLE things (id int, seen timestamp(0), note varchar(3), code char(4), price numeric(3,1), share real)
    """)
    client.execute(trigger("AFTER INSERT", "INSERT INTO log VALUES (NEW.id); RETURN NULL"))
    for number in (1, 2):
        values = f"{number} id, TIMESTAMP '2024-01-01' seen, 'a' note, 'b' code, 1.25 price, 1e0 / 3 AS share"
        publish(store, f"SELECT {values}")
        assert rows(client) == [(number, datetime(2024, 1, 1), "a", "b", 1.25, 1 / 3)]
    assert rows(client, "SELECT * FROM log") == [(1,), (2,)]


def test_a_trigger_may_not_change_other_partitions(store, client):
    publish_day(store, "2024-01-01", "1 AS n")
    client.execute(trigger("AFTER INSERT", "UPDATE things SET n = NEW.n; RETURN NULL"))
    publish_day(store, "2024-01-02", "1 AS n")
    with pytest.raises(StoreError, match="other partitions would change.* trigger mine"):
        publish_day(store, "2024-01-02", "2 AS n")
    assert rows(client, "SELECT n FROM things") == [(1,), (1,)]


def test_a_row_policy_refuses_what_would_see_a_part_of_the_table(postgres, client):
    role = client.info.dbname
    client.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'p'; GRANT ALL ON SCHEMA public TO {role}")
    store = qp.open_store(postgres.url(role, role, "p"))
    publish(store, "SELECT * FROM (VALUES (-1), (1)) AS v(id)")
    client.execute(f"""
        ALTER TABLE things ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY positive ON things USING (id > 0);
        CREATE VIEW through AS TABLE things; ALTER VIEW through OWNER TO {role}
    """)
    contract = qp.Contract(columns={"id": {"min": 0}})
    for attempt in (
        lambda: publish(store, "SELECT 2 AS id"),
        lambda: qp.validate(store, contract, name="things"),
        lambda: qp.validate(store, contract, name="through"),
        lambda: store.read("things"),
    ):
        with pytest.raises(QualityPipelineError, match="row-level security.*BYPASSRLS"):
            attempt()
    assert rows(client) == [(-1,), (1,)]


def test_texts_that_a_collation_takes_for_equal_are_told_apart(store, client):
    client.execute("""
        CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        CREATE TABLE things (code text COLLATE loose); INSERT INTO things VALUES ('a'), ('A')
    """)
    result = qp.validate(store, qp.Contract(columns={"code": {"unique": True, "allowed": ["a"]}}), name="things")
    assert (result.check("code_unique").failed_rows, result.check("code_allowed").failed_rows) == (0, 1)


def test_columns_that_the_server_computes_stay_and_are_not_the_pipelines_data(tmp_path, database, client):
    folder = Folder(tmp_path, database).write({"things.sql": "SELECT 1 AS id, 1 AS n", "copy.sql": "FROM things"})
    folder.build()
    client.execute("""
        ALTER TABLE things ADD twice bigint GENERATED ALWAYS AS (2 * n) STORED,
            ADD number int GENERATED ALWAYS AS IDENTITY,
            ALTER id SET NOT NULL, ALTER id ADD GENERATED ALWAYS AS IDENTITY
    """)
    folder.write({"things.sql": "SELECT 7 AS id, 4 AS n"}).build()
    assert rows(client) == [(7, 4, 8, 2)]
    assert folder.rows("things") == folder.rows("copy") == [(7, 4)]
    for query in ("SELECT 7 AS id", "SELECT 7 AS id, 'four' AS n"):
        with pytest.raises(StoreError, match="twice"):
            publish(folder.store, query)


@pytest.mark.parametrize("published", ["ALL TABLES", "TABLE things WITH (publish_via_partition_root)"])
@pytest.mark.parametrize(
    ("design", "identity"),
    [
        ("(id bigint)", "f"),
        ("(id bigint PRIMARY KEY)", "d"),
        ("(id bigint) PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF things DEFAULT", "f"),
    ],
)
def test_a_replicated_table_is_published(store, client, published, design, identity):
    client.execute(f"CREATE TABLE things {design}")
    publish(store, "SELECT 1 AS id")
    client.execute(f"DROP PUBLICATION IF EXISTS feed; CREATE PUBLICATION feed FOR {published}")
    publish(store, "SELECT 2 AS id")
    assert rows(client, "SELECT id, relreplident FROM things, pg_class AS c WHERE c.oid = things.tableoid") == [
        (2, identity)
    ]
    client.execute("DROP PUBLICATION feed")


@pytest.mark.parametrize("partition", [False, True], ids=["whole", "partition"])
@pytest.mark.parametrize(
    "design",
    [
        "",
        "; CREATE TABLE notes (day date CONSTRAINT known REFERENCES things); INSERT INTO notes VALUES (NULL)",
        """PARTITION BY LIST (day); CREATE TABLE first PARTITION OF things FOR VALUES IN ('2024-01-01');
           CREATE TABLE rest PARTITION OF things DEFAULT; CREATE TABLE notes (day date REFERENCES things)""",
    ],
    ids=["plain", "referenced", "declarative"],
)
def test_a_retype_shows_an_older_snapshot_every_row(store, client, design, partition):
    client.execute(f"CREATE TABLE things (day date PRIMARY KEY, n bigint) {design}")
    client.execute("INSERT INTO things VALUES ('2024-01-01', 1), ('2024-01-02', 2)")
    keys = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'f' AND convalidated"
    before = rows(client, keys)
    client.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    if partition:
        publish_day(store, "2024-01-02", "2.5 AS n")
    else:
        publish(store, "FROM (VALUES (DATE '2024-01-01', 1), (DATE '2024-01-02', 2.5)) AS v(day, n)")
    assert rows(client, "SELECT n FROM things") == [(1,), (2.5,)]
    client.execute("COMMIT")
    assert rows(client, keys) == before


def test_a_retype_loses_no_row_or_digit(store, client):
    client.execute("""
        CREATE TABLE things (day date, n float8) PARTITION BY RANGE (day);
        CREATE TABLE january PARTITION OF things FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
        INSERT INTO things VALUES ('2024-01-01', 1.5)
    """)
    with pytest.raises(StoreError, match="would change values of other partitions"):
        publish_day(store, "2024-01-02", "2 AS n")
    with pytest.raises(StoreError, match="hold 0 rows .* bounds of its partitions"):
        publish_day(store, "2024-02-01", "2.5 AS n")
    assert rows(client, "SELECT n FROM things") == [(1.5,)]


class Stopped(BaseException):
    pass


def endless_load(session):
    batch = pa.record_batch({"id": range(10_000)})
    session.engine.load(pa.RecordBatchReader.from_batches(batch.schema, iter(lambda: batch, None)), {"id": INTEGER})


@pytest.mark.parametrize("stop", [KeyboardInterrupt, Stopped])
@pytest.mark.parametrize("work", ["query", "copy out", "copy in", "publish", "lock"])
def test_an_interrupt_cancels_the_statement_and_leaves_the_table_whole(store, client, work, stop):
    publish(store, "SELECT 1 AS id")
    slow = "(SELECT 1 AS id FROM pg_sleep(30))"
    client.execute("BEGIN; LOCK things" if work == "lock" else trigger("BEFORE INSERT", "PERFORM pg_sleep(30)"))
    running = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'qual%'"

    def handle(*_):
        raise stop

    usual = signal.signal(signal.SIGUSR1, handle)
    timer = threading.Timer(0.15, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    try:
        with store.session() as session, pytest.raises(stop):
            start = time.monotonic()
            timer.start()
            {
                "query": lambda: session.engine.stage(session.engine.relation(slow)),
                "copy out": lambda: session.engine.stream(session.engine.relation(slow)),
                "copy in": lambda: endless_load(session),
                "publish": lambda: publish(store, "SELECT 2 AS id"),
                "lock": lambda: store.read("things"),
            }[work]()
    finally:
        timer.cancel()
        signal.signal(signal.SIGUSR1, usual)
    while client.execute("SELECT pg_stat_clear_snapshot()") and rows(client, running) and time.monotonic() < start + 5:
        time.sleep(0.01)
    assert time.monotonic() - start < 4
    assert rows(client) == [(1,)]


def test_a_role_that_may_not_read_the_records_checks_a_published_table_and_sees_no_value(
    postgres, postgres_url, tmp_path
):
    Folder(tmp_path, postgres_url).write({"t.sql": "select 7 as n"}).build()
    role = postgres_url.rpartition("/")[2]
    with postgres.connect(role) as owner:
        owner.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'reader'; GRANT SELECT ON t TO {role}")
    store = qp.open_store(postgres.url(role, role, "reader"))
    check = qp.validate(store, qp.Contract(columns={"n": {"max": 5}}), name="t").check("n_max")
    assert (check.failed_rows, check.sample) == (1, [{"n": "***"}])
