"""What PostgreSQL's users rely on: their own objects, their readers, their roles and their passwords."""

import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import quality_pipeline as qp
from quality_pipeline.contracts.partitions import Partitions
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.engine import SQL_LOG
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.gate.content import Content
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.servers.postgres import COLLATED
from quality_pipeline_tests.stores.test_round_trip import AWKWARD, publish

psycopg = pytest.importorskip("psycopg")
pytestmark = pytest.mark.integration


@pytest.mark.parametrize("keys", [2, 100_100], ids=["listed", "too many to list"])
def test_repeated_keys_are_counted_wherever_their_hashes_are_sorted(store, client, keys):
    client.execute(f"""
        CREATE TABLE t AS SELECT id FROM generate_series(1, {keys}) AS id, generate_series(1, 2) AS copy
        UNION ALL SELECT unnest(ARRAY[1, 0, NULL])
    """)
    result = qp.validate(store, qp.Contract(columns={"id": {"unique": True}}), name="t")
    assert result.check("id_unique").failed_rows == 2 * keys + 1
    with store.session(read_only=True) as session:  # of a table that may be huge, the server sorts them
        engine, table = session.engine, session.require("t")
        assert engine.count(table.where(engine.repeated(table, engine.dialect.hash(["id"]), 10**9))) == 2 * keys + 1


def test_a_text_that_postgres_cannot_store_is_refused_with_the_cause(store):
    with pytest.raises(QueryError, match="character NUL"):
        publish(store, "SELECT 'a' || chr(0) AS note")


@pytest.fixture
def store(postgres_url):
    return qp.open_store(postgres_url, wait=0.2)


@pytest.fixture
def client(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


def rows(client, sql):
    return client.execute(sql).fetchall()


def failures(result):
    return {check.name: check.failed_rows or check.message for check in result.checks if check.status != "passed"}


def test_views_grants_and_indexes_survive_changes_of_columns(tmp_path, postgres_url, client):
    folder = Folder(tmp_path, postgres_url).write({"things.sql": "SELECT 1 AS id, 'a' AS old, 2 AS n"})
    folder.build()
    client.execute("CREATE VIEW ids AS SELECT id FROM things; CREATE UNIQUE INDEX mine ON things (id, n)")
    client.execute("GRANT SELECT ON things TO PUBLIC")
    folder.write({"things.sql": "SELECT 'b' AS new, 'two' AS N, 5 AS id"}).build()
    assert folder.store.read("things").to_dict("split")["columns"] == ["new", "N", "id"]
    assert folder.rows("things") == [("b", "two", 5)]
    assert rows(client, "SELECT id, has_table_privilege('public', 'things', 'SELECT') FROM ids") == [(5, True)]
    assert rows(client, "SELECT indexname FROM pg_indexes WHERE tablename = 'things'") == [("mine",)]


@pytest.mark.parametrize("changed", ["SELECT 'x' AS id, 2 AS extra", "SELECT 2 AS extra"])
def test_a_change_that_a_view_prevents_changes_nothing(store, client, changed):
    publish(store, "SELECT 1 AS id")
    client.execute("CREATE VIEW report AS SELECT id FROM things")
    with pytest.raises(StoreError, match=r"^Cannot publish things: .*view report.* Change or drop that view"):
        publish(store, changed)
    assert rows(client, "SELECT * FROM things") == [(1,)]


def test_readers_neither_wait_nor_see_a_gap(store, client):
    publish(store, "SELECT 1 AS id")
    client.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    publish(store, "SELECT 2 AS id")
    assert rows(client, "SELECT id FROM things") == [(1,)]
    publish(store, "SELECT 3 AS id")  # while the reader has the table open
    with pytest.raises(StoreError, match=rf"server process {client.info.backend_pid}\) to end its transaction"):
        publish(store, "SELECT 4 AS id, 5 AS added")
    client.execute("COMMIT")
    assert rows(client, "SELECT * FROM things") == [(3,)]


@pytest.mark.parametrize(
    ("changed", "shut_out", "seen"),
    [
        ("2 AS id, 3 AS n", [], (1, 1)),
        ("2 AS id", ["ALTER"], (1,)),
        ("2 AS id, 3 AS n, 4 AS added", ["ALTER", "INSERT"], (1, 1, None)),
        ("2 AS id, 'three' AS n", ["ALTER", "COPY"], (2, "three")),
    ],
    ids=["same", "dropped", "added", "retyped"],
)
def test_a_change_of_columns_shuts_readers_out_late_and_leaves_an_older_snapshot_a_whole_version(
    store, client, caplog, monkeypatch, changed, shut_out, seen
):
    publish(store, "SELECT 1 AS id, 1 AS n")
    client.execute("CREATE INDEX ON things (id)")
    client.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    locked, exclusive = (
        [],
        "SELECT 1 FROM pg_locks WHERE relation = 'things'::regclass AND mode = 'AccessExclusiveLock'",
    )

    def note(record):
        if '."things"' in record.msg and rows(client, exclusive):
            locked.append(record.msg.split()[0])

    caplog.set_level(logging.DEBUG, SQL_LOG.name)
    monkeypatch.setattr(SQL_LOG, "filters", [note])
    publish(store, f"SELECT {changed}")
    assert [word for word in locked if word != "ANALYZE"] == shut_out
    assert rows(client, "SELECT * FROM things") == [seen]
    client.execute("SET enable_seqscan = off")
    assert rows(client, "SELECT * FROM things WHERE id > 0") == [seen]
    assert list(store.read("things").id) == [2]


@pytest.mark.parametrize(
    ("table", "changed"),
    [
        ("(id bigint, n bigint PRIMARY KEY)", "2 AS id, 'a' AS n"),
        ("(id bigint, n bigint NOT NULL)", "2 AS id"),
        ("(id bigint, n bigint CHECK (n IS NOT NULL))", "2 AS id"),
        ("(id bigint REFERENCES ids INITIALLY DEFERRED, n bigint)", "2 AS id"),
        ("(id bigint, n bigint) PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF things DEFAULT", "2 id, 'a' n"),
    ],
)
def test_columns_change_in_a_table_of_the_users_own_design(store, client, table, changed):
    client.execute("CREATE TABLE ids (id bigint PRIMARY KEY); INSERT INTO ids VALUES (1), (2)")
    client.execute(f"CREATE TABLE things {table}; INSERT INTO things VALUES (1, 1)")
    publish(store, f"SELECT {changed}")
    assert rows(client, "SELECT * FROM things") == rows(client, f"SELECT {changed}")


def test_a_retype_keeps_every_value_and_one_that_fails_keeps_the_old_rows(store, client):
    publish(store, AWKWARD, zone="Europe/Amsterdam")
    before = repr(sorted(rows(client, "SELECT * FROM things")))
    client.execute("CREATE UNIQUE INDEX ON things (id)")
    with pytest.raises(StoreError, match="duplicate key"):
        publish(store, f"SELECT * REPLACE ('same' AS id) FROM ({AWKWARD})")
    assert repr(sorted(rows(client, "SELECT * FROM things"))) == before
    publish(store, f"SELECT * REPLACE (id::VARCHAR AS id) FROM ({AWKWARD})", zone="Europe/Amsterdam")
    assert repr(sorted((int(first), *rest) for first, *rest in rows(client, "SELECT * FROM things"))) == before


def test_foreign_keys_hold_and_never_cascade(store, client):
    publish(store, "SELECT 1 AS id")
    client.execute("ALTER TABLE things ADD PRIMARY KEY (id); CREATE TABLE notes (id bigint REFERENCES things)")
    client.execute("INSERT INTO notes VALUES (1)")
    publish(store, "SELECT * FROM range(3) AS r(id)")
    with pytest.raises(StoreError, match="notes_id_fkey"):
        publish(store, "SELECT 7 AS id")
    client.execute("ALTER TABLE notes ADD FOREIGN KEY (id) REFERENCES things ON DELETE CASCADE")
    with pytest.raises(StoreError, match="ON DELETE"):
        publish(store, "SELECT 1 AS id")
    assert rows(client, "SELECT count(*) FROM notes UNION ALL SELECT count(*) FROM things") == [(1,), (3,)]


def test_a_waiting_writer_names_the_holder(store):
    with store.lock("Things"), store.lock("things"), ThreadPoolExecutor() as pool:
        pool.submit(publish, store, "SELECT 1 AS id", "other").result()
        with pytest.raises(
            StoreError, match=r"0.2 s for quality-pipeline \(PID \d+ .* writing things in schema public"
        ):
            pool.submit(publish, store, "SELECT 1 AS id").result()


def test_tables_publish_at_once_into_a_new_schema(postgres_url, client):
    store, together = qp.open_store(postgres_url, schema="Dev Ann"), threading.Barrier(4)

    def write(name):
        together.wait()
        publish(store, "SELECT 1 AS id", name)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    assert qp.open_store(postgres_url, schema="dev ann").tables() == list("abcd")
    assert qp.open_store(postgres_url).tables() == []


def test_a_partition_is_found_by_an_index(store, client):
    days = Partitions("day", "Day", "UTC", datetime(2024, 1, 1, tzinfo=UTC))
    for day in ("2024-01-01", "2024-01-02"):
        publish(store, f"SELECT DATE '{day}' AS Day", zone="UTC", part=(days, day))
    ((index,),) = rows(client, "SELECT indexdef FROM pg_indexes WHERE tablename = 'things'")
    assert index.endswith('("Day")')


def test_long_names_and_lists_come_back(tmp_path, postgres_url):
    long, table = "é" * 40, "t" * 52
    folder = Folder(tmp_path, postgres_url).write(
        {
            "assets.py": f"""
                @qp.table(contract=qp.Contract(columns={{"{long}1": {{"min": 2}}}}, on_failure="quarantine",
                                               max_quarantined=1, extra_columns="keep"))
                def {table}():
                    return pd.DataFrame({{"{long}1": [1, 2], "{long}2": [b"", b"\\0x"], "tags": [[], ["a,b", "'"]]}})
            """,
            "copy.sql": f'SELECT "{long}1" + 1 AS n, "{long}2", tags FROM {table}',
        }
    )
    assert set(folder.outcomes().values()) == {"published"}
    frame = folder.store.read("copy")
    assert (frame.n[0], frame[long + "2"][0], list(frame.tags[0])) == (3, b"\0x", ["a,b", "'"])
    assert len(folder.store.read(f"{table}_quarantine")) == 1


def test_a_change_of_sign_is_a_change_of_content(store):
    with store.session() as session:
        values = ("(SELECT CAST(5 AS numeric(9,2)) AS n)", "(SELECT CAST(-5 AS numeric(9,2)) AS n)")
        assert len({Content.of(session.engine, session.engine.relation(sql)) for sql in values}) == 2


def test_floats_at_the_edges_fit_a_decimal_as_in_duckdb(store, client):
    values = [5e-324, 1e308, float("inf"), 1234567890123456.0, 0.1 + 0.2, 1e-9]
    client.execute("CREATE TABLE edges AS SELECT unnest(%s::float8[]) AS x", [values])
    contract = qp.Contract(columns={"x": {"type": "decimal(20,2)"}})
    for data in (store, pa.table({"x": values})):
        assert failures(qp.validate(data, contract, name="edges")) == {"x_type": 3}


def test_a_role_that_may_only_read_checks_any_table(postgres, postgres_url, client, tmp_path):
    database = client.info.dbname
    client.execute(f"""
        CREATE SCHEMA "Shop"; CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN small AS int2;
        CREATE TABLE "Shop"."Items" (id small, key uuid, doc jsonb, mood mood, amount numeric, price numeric(6,2),
                                     share real, code char(4), until timestamptz, day text, tags int[]);
        INSERT INTO "Shop"."Items" VALUES
          (1, gen_random_uuid(), '{{}}', 'ok', 1.5, 'NaN', 0.1, 'ab', 'infinity', '31/01/2024', '{{1}}'),
          (2, NULL, NULL, 'sad', 1.005, 2, 0.2, 'abcd', '2024-01-01', 'soon', NULL);
        CREATE ROLE {database} LOGIN PASSWORD 'p@ss/word'; GRANT USAGE ON SCHEMA "Shop" TO {database};
        GRANT SELECT ON "Shop"."Items" TO {database}; REVOKE TEMP ON DATABASE {database} FROM PUBLIC
    """)
    url = postgres.url(database, database, "p@ss/word")
    columns = {
        "ID": {"type": "integer", "references": "known.id", "unique": True},
        "key": {"type": "string", "pattern": "[0-9a-f-]{36}"},
        "doc": {"required": True},
        "mood": {"allowed": ["ok"]},
        "amount": {"type": "decimal(9,2)"},
        "price": {"required": True},
        "share": {"max": 0.1},
        "code": {"max_length": 2},
        "until": {"max": "2030-01-01"},
    }
    broken = "ID_references doc_required mood_allowed amount_type price_required share_max code_max_length until_max"
    once = dict.fromkeys(broken.split(), 1)
    known = {"known": pa.table({"id": [1]})}
    contract = qp.Contract(columns=columns, extra_columns="keep")
    assert failures(qp.validate(qp.open_store(url), contract, name="shop.items", references=known)) == once
    parsed = qp.Contract(columns=columns | {"day": {"type": "date", "format": "%d/%m/%Y"}}, extra_columns="keep")
    store = qp.open_store(url, schema="shop")
    assert failures(qp.validate(store, parsed, name="items", references=known)) == once | {"day_type": 1}
    assert list(store.read("items").amount) == [Decimal("1.5"), Decimal("1.005")]
    with pytest.raises(StoreError, match="Cannot write to schema Shop.*permission denied"):
        publish(store, "SELECT 1 AS id")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://owner:s3cret@127.0.0.1:{open}/postgres",
        "postgresql+psycopg2://owner:a@s3cret/?#x@127.0.0.1:{open}/postgres",
        "postgres://127.0.0.1:{open}/postgres?user=owner&password=s3cret@x",
        "postgresql://owner:s3cret@127.0.0.1:{closed}/postgres?sslpassword=s3cret",
        "postgresql://owner@127.0.0.1:{closed}/postgres?password=a&s3cret=b",
        "postgresql://owner:s3cret?a=b@127.0.0.1:{closed}/postgres",
    ],
)
def test_no_failure_to_connect_shows_the_password(postgres, url):
    with socket.socket() as unused, pytest.raises(StoreError) as raised:
        unused.bind(("127.0.0.1", 0))
        store = qp.open_store(url.format(open=postgres.port, closed=unused.getsockname()[1]))
        assert "s3cret" not in store.url + repr(store)
        store.tables()
    assert "s3cret" not in str(raised.value) and "\n" not in str(raised.value)
    assert ("password authentication failed" in str(raised.value)) == ("{open}" in url)


PATTERNS = r"""
\w+ \d+ \S+ .* (?s).* a$ ^a|b$ (?m)a$\n^b a\b.* .*\Bb (?i)straße (?i:k)a? (?i)[^k] [[:alpha:]]+ [^\W\d]+ \pL+ \p{Lu}.*
[]a-]+ [\]\\.]+ \Qa.b\E+ \x41|\x{e9}|\101 a{2} a{,2} a{256,300} (a|b){0}c? (?P<n>a)+?b*? a{1,}\z \Aa{ () \_\-
""".split()
TEXTS = ["", "a", "aa", "ab", "a\n", "a\nb", "é", "Éa", "٣", "12", "a b", "a.bb", "STRAẞE", "\u212a", "]-", "\\.", "A"]
TEXTS += ["a" * 255, "a" * 300, "a" * 301, "a{", "a{,2}", "aé", "😀", "\v", "_-", "c"]


def test_patterns_mean_what_they_do_in_duckdb(postgres):
    values = ", ".join(f"({place}, {DUCKDB.text(text)})" for place, text in enumerate(TEXTS))
    with postgres.database(COLLATED) as url, qp.open_store(url).session() as session, DuckDB() as local:
        for pattern in PATTERNS:
            matched = [
                engine.fetch(f"SELECT i FROM (VALUES {values}) AS v(i, s) WHERE {engine.dialect.matches('s', pattern)}")
                for engine in (session.engine, local)
            ]
            assert matched[0] == matched[1], pattern


@pytest.mark.slow
def test_rows_of_oddly_named_files_are_quarantined_without_sorting_the_table(tmp_path, postgres_url, caplog):
    files = {"in/a,b.csv": "id\n1\n-2\n3\n", 'in/it\'s {"é"}.csv': "id\n3\n4\n-5\n6\n"}
    contract = "source: in/*.csv\non_failure: quarantine\nmax_quarantined: 4\n"
    folder = Folder(tmp_path, postgres_url).write(files)
    folder.write({"t.yml": contract + "columns: {id: {type: integer, min: 0, unique: true}}"})
    with caplog.at_level("DEBUG", "quality_pipeline.sql"):
        assert folder.build()["t"].quarantined == 4
    assert folder.rows("t") == [(1,), (4,), (6,)]
    assert not any("_qp_held" in sql for sql in caplog.messages)
