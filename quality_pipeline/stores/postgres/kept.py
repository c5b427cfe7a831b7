"""The hidden tables that hold earlier versions. They get none of the readers and subscribers of other new tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from quality_pipeline.engines.postgres.dialect import POSTGRES
from quality_pipeline.engines.postgres.engine import Postgres
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.stores.postgres.catalog import oid
from quality_pipeline.stores.postgres.locks import NO_READERS, lock_tables
from quality_pipeline.stores.store import StoreOptions

_EMPTIED = POSTGRES.text("an expired version, which quality-pipeline will drop")


def keep(engine: Postgres, table: str, kept: str, condition: str) -> None:
    """Copy the rows that meet the condition into a new table, which only its owner can read. Names are quoted."""
    engine.fetch(f"CREATE TABLE {kept} AS SELECT * FROM {table} WITH NO DATA")
    protect(engine, kept, replicated=False)
    engine.fetch(f"INSERT INTO {kept} SELECT * FROM {table} AS t WHERE {condition}")
    hand_over(engine, table, kept)


def protect(engine: Postgres, kept: str, *, replicated: bool) -> None:
    """Take from a new, empty table the readers that it got by default and, unless `replicated`, the subscribers."""
    by_default = engine.fetch(
        "SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS TEXT) END "
        f"FROM pg_class, aclexplode(relacl) WHERE oid = {oid(kept)} AND grantee <> relowner"
    )
    for (role,) in by_default:
        engine.fetch(f"REVOKE ALL ON {kept} FROM {role}")
    # Only an unlogged table stays out of a publication of all tables, whose subscribers would stop at one they lack.
    if not replicated and engine.fetch(
        f"SELECT 1 FROM pg_publication, pg_get_publication_tables(CAST(pubname AS TEXT)) WHERE relid = {oid(kept)}"
    ):
        engine.fetch(f"ALTER TABLE {kept} SET UNLOGGED")


def hand_over(engine: Postgres, table: str, kept: str) -> None:
    """Give a hidden table to the owner of the table that it belongs to."""
    [(owner, may_hand_over, has_policies)] = engine.fetch(
        "SELECT CAST(CAST(relowner AS regrole) AS TEXT), "
        "pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relowner, relnamespace, 'CREATE'), relrowsecurity "
        f"FROM pg_class WHERE oid = {oid(table)}"
    )
    if has_policies:  # which also bind a role that may read all data
        engine.fetch(f"ALTER TABLE {kept} ENABLE ROW LEVEL SECURITY")
    engine.fetch(f"ALTER TABLE {kept} OWNER TO {owner}" if may_hand_over else f"GRANT ALL ON {kept} TO {owner}")


def discard(engine: Postgres, schema: str, tables: Sequence[str], options: StoreOptions) -> None:
    """Drop kept tables, without holding up the publish. One that a backup is reading is emptied, and dropped later."""
    emptied = engine.fetch(
        f"SELECT relname FROM pg_class WHERE relnamespace = CAST({POSTGRES.text(schema)} AS regnamespace) "
        f"AND starts_with(relname, '_quality') AND obj_description(oid, 'pg_class') = {_EMPTIED} "
        "AND pg_has_role(relowner, 'USAGE')"
    )
    for table in dict.fromkeys([*tables, *(f"{schema}.{POSTGRES.name(name)}" for (name,) in emptied)]):
        try:
            try:
                lock_tables(engine, [table], NO_READERS, replace(options, wait=0))
                engine.fetch(f"DROP TABLE {table}")
            except (QueryError, StoreError):
                if table in tables:
                    engine.fetch(f"DELETE FROM {table}")
                    engine.fetch(f"COMMENT ON TABLE {table} IS {_EMPTIED}")
        except QueryError as error:
            options.say(f"{table} has expired, and cannot be dropped: {error.without_values}. Drop it as its owner.")
