"""A throwaway PostgreSQL cluster on loopback, from the binaries that are installed."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

# For a database that sorts and classifies text as DuckDB does not.
COLLATED = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"


def binaries():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parents[1].name))
    initdb = found[-1] if found else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def _owner():
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    users = {user.pw_name: user for user in pwd.getpwall()}
    user = users.get("postgres") or users["nobody"]
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


class Cluster:
    def __init__(self, folder, port, password):
        self.folder, self.port, self.password = folder, port, password

    def url(self, database="postgres", user="owner", password=None):
        return f"postgresql://{user}:{password or self.password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        import psycopg

        return psycopg.connect(self.url(database), autocommit=True)

    @contextmanager
    def database(self, options=""):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(6)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        yield self.url(name)


@contextmanager
def cluster():
    psycopg = pytest.importorskip("psycopg")
    programs, owner = binaries(), _owner()
    if not programs:
        missing("PostgreSQL's initdb is not installed")
    with tempfile.TemporaryDirectory(prefix="quality-postgres-") as temporary, socket.socket() as probe:
        folder, password = Path(temporary), secrets.token_hex(8)
        (folder / "password").write_text(password)
        for path in (folder, folder / "password") if owner else ():
            os.chown(path, owner["user"], owner["group"])
        run = {"cwd": folder, **owner}
        initdb = [programs / "initdb", "-D", "data", "-U", "owner", "--pwfile=password", "--auth=md5", "--no-sync"]
        subprocess.run([*initdb, "--encoding=UTF8", "--locale=C"], check=True, capture_output=True, **run)
        probe.bind(("127.0.0.1", 0))
        found = Cluster(folder, probe.getsockname()[1], password)
        probe.close()
        # A zone that is nobody's default shows SQL that depends on the server's.
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "timezone=Asia/Kathmandu"]
        command = [programs / "postgres", "-D", "data", "-p", str(found.port), *(f"--{s}" for s in settings)]
        with (folder / "log").open("w") as log:
            server = subprocess.Popen(command, stdout=log, stderr=log, **run)
        try:
            deadline = time.monotonic() + 60
            while True:
                try:
                    found.connect().close()
                    break
                except psycopg.OperationalError:
                    assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                    time.sleep(0.05)
            yield found
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


@pytest.fixture(scope="session")
def postgres():
    """Each xdist worker has a cluster of its own."""
    with cluster() as running:
        yield running


@pytest.fixture
def postgres_url(postgres):
    with postgres.database() as url:
        yield url
