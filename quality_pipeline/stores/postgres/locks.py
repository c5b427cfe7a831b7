"""Bounded waits for PostgreSQL's locks, which name who holds them."""

from __future__ import annotations

from collections.abc import Sequence

import psycopg

from quality_pipeline.engines.postgres.dialect import POSTGRES
from quality_pipeline.engines.postgres.engine import Postgres
from quality_pipeline.stores.postgres.catalog import oid
from quality_pipeline.stores.store import StoreOptions
from quality_pipeline.stores.waiting import CLIENT_SECONDS, Busy, wait_for

NO_WRITERS, NO_READERS = "SHARE ROW EXCLUSIVE", "ACCESS EXCLUSIVE"
# Milliseconds that one attempt at a lock lasts. Writers are shut out for over a second, after which autovacuum
# gives way. Readers queue behind an attempt to shut them out, so that one is brief.
_ATTEMPT = {NO_WRITERS: 1500, NO_READERS: 50}


def lock_tables(engine: Postgres, tables: Sequence[str], mode: str, options: StoreOptions) -> None:
    """All of them until the transaction ends, and none while it waits."""
    brief = _ATTEMPT[mode] if options.wait is None else int(min(_ATTEMPT[mode], options.wait * 1000 + 1))

    def attempt() -> None:
        with engine.step() as cursor:
            usual = cursor.execute("SHOW lock_timeout").fetchall()[0][0]
            try:
                with engine.connection.transaction():
                    cursor.execute(f"SET lock_timeout = {brief}; LOCK TABLE {', '.join(tables)} IN {mode} MODE")
                    cursor.execute(f"SET lock_timeout = {POSTGRES.text(usual)}")
            except psycopg.errors.LockNotAvailable:
                cursor.execute("SELECT pg_stat_clear_snapshot()")
                readers = "" if mode == NO_READERS else "AND mode NOT IN ('AccessShareLock', 'RowShareLock')"
                who = holders(engine, f"relation IN ({', '.join(map(oid, tables))}) {readers}")
                raise Busy(f"{who} to end its transaction on {' or '.join(tables)}") from None

    wait_for(attempt, options, CLIENT_SECONDS)


def shut_readers_out(engine: Postgres, tables: Sequence[str], options: StoreOptions) -> None:
    """Take the lock that ALTER TABLE needs."""
    engine.fetch("SET CONSTRAINTS ALL IMMEDIATE")  # a table with deferred checks still to do cannot be altered
    lock_tables(engine, tables, NO_READERS, options)


def holders(engine: Postgres, condition: str) -> str:
    """Who holds the locks in `pg_locks` that meet the condition."""
    found = engine.fetch(
        "SELECT DISTINCT pid, application_name, usename FROM pg_locks JOIN pg_stat_activity USING (pid) "
        "WHERE granted AND database = datid AND datname = current_database() AND pid <> pg_backend_pid() "
        f"AND {condition}"
    )
    named = [f"{program or 'a client'} of user {user} (server process {pid})" for pid, program, user in found[:3]]
    return " and ".join(named) or "another client"
