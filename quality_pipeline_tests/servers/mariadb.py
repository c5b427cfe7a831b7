"""`mariadb`: a new, empty database on a throwaway MariaDB server on loopback."""

import os
import secrets
import shutil
import subprocess
from dataclasses import dataclass

import pytest

from quality_pipeline_tests.servers.postgres import missing
from quality_pipeline_tests.servers.process import free_port, serving


@dataclass
class Database:
    port: int
    password: str
    name: str = ""

    @property
    def url(self):
        return f"mysql+pymysql://owner:{self.password}@127.0.0.1:{self.port}/{self.name}"

    def run(self, *statements):
        """The rows of the last statement. Zero dates are allowed, as in an old application's session."""
        import pymysql

        login = {"user": "owner", "password": self.password, "database": self.name or None, "sql_mode": ""}
        with pymysql.connect(host="127.0.0.1", port=self.port, autocommit=True, **login) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()


@pytest.fixture(scope="session")
def mariadb_server(tmp_path_factory):
    program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if not program:
        missing("MariaDB's mariadbd is not installed")
    folder, found = tmp_path_factory.mktemp("mariadb"), Database(free_port(), secrets.token_hex(8))
    common = ["--no-defaults", f"--datadir={folder / 'data'}", "--innodb-log-file-size=8M"]
    subprocess.run(["mariadb-install-db", *common, "--skip-test-db", "--force"], check=True, capture_output=True)
    (folder / "init.sql").write_text(f"GRANT ALL ON *.* TO owner@'127.0.0.1' IDENTIFIED BY '{found.password}';\n")
    command = [program, *common, "--bind-address=127.0.0.1", f"--port={found.port}", "--socket=socket"]
    command += [f"--init-file={folder / 'init.sql'}", "--skip-name-resolve", "--character-set-server=utf8mb4"]
    # A zone that is nobody's default shows what depends on the server's.
    command += ["--default-time-zone=+05:45"] + ["--user=root"] * (os.geteuid() == 0)
    with serving(command, found.port, folder / "log"):
        yield found


@pytest.fixture
def mariadb(mariadb_server):
    name = f"test_{secrets.token_hex(6)}"
    mariadb_server.run(f"CREATE DATABASE {name}")
    return Database(mariadb_server.port, mariadb_server.password, name)
