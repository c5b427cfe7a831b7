"""A Spark Connect server with two workers on loopback, run from the pyspark package.

`python -m quality_pipeline_tests.servers.spark FOLDER` keeps one running, for QUALITY_PIPELINE_TEST_SPARK to name.
"""

import importlib.util
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from quality_pipeline_tests.servers.postgres import missing

URL_VARIABLE = "QUALITY_PIPELINE_TEST_SPARK"
# Tests' tables are tiny, so compiling anything, Java or Spark's own code, costs more than it saves.
JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"
SETTINGS = {
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.executor.extraJavaOptions": JVM,
    "spark.ui.enabled": "false",
    "spark.sql.catalogImplementation": "hive",  # the default catalog forgets everything on a restart
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.locality.wait": "0",
}
LOGGING = """
appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %c{1}: %m%n%ex
rootLogger.level = warn
rootLogger.appenderRef.out.ref = out
logger.jobs.name = org.apache.spark.scheduler.DAGScheduler
logger.jobs.level = info
"""


def spark_package():
    found = importlib.util.find_spec("pyspark")
    package = Path(found.origin).parent if found else None
    return package if package and (package / "jars").is_dir() and shutil.which("java") else None


class SparkServer:
    """Its tables stay in `folder`, so it can be stopped and started again."""

    def __init__(self, folder):
        self.folder, self.process = folder, None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"sc://127.0.0.1:{self.port}"

    def start(self):
        home = self.folder / "home"
        if not home.exists():
            (home / "conf").mkdir(parents=True)
            (home / "conf" / "log4j2.properties").write_text(LOGGING)
            (home / "RELEASE").touch()
            for name in ("bin", "jars", "python"):
                (home / name).symlink_to(spark_package() / name)
        settings = SETTINGS | {
            "spark.connect.grpc.binding.port": self.port,
            "spark.sql.warehouse.dir": self.folder / "warehouse",
            "spark.driver.extraJavaOptions": f"{JVM} -Dderby.system.home={self.folder}",
            "spark.local.dir": self.folder / "local",
        }
        command = [home / "bin" / "spark-submit", "--master", "local-cluster[2,1,1024]"]
        command += [f"--conf={name}={value}" for name, value in settings.items()]
        command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
        environment = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13"}
        with open(self.folder / "server.log", "a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | environment, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.2)
        pytest.fail(f"Spark did not start:\n{(self.folder / 'server.log').read_text()[-3000:]}")

    def kill(self):
        """The server and its workers, with no chance to tidy up."""
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def jobs(self):
        """How many its scheduler has been given."""
        return len(re.findall(rb"DAGScheduler: Got (?:map stage )?job", (self.folder / "server.log").read_bytes()))

    def workers(self):
        """The ids of this server's executor processes."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                found += [child.pid] if "ExecutorBackend" in " ".join(child.cmdline()) else []
        return found


@contextmanager
def running(folder):
    server = SparkServer(folder)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="session")
def spark_server(tmp_path_factory):
    """A server of the tests' own, whose processes they may kill."""
    if not spark_package():
        missing("Spark's server is not installed. It needs Java 17 and: pip install '.[spark-server]'")
    with running(tmp_path_factory.mktemp("spark")) as server:
        yield server


@pytest.fixture(scope="session")
def spark_address(request):
    return os.environ.get(URL_VARIABLE) or request.getfixturevalue("spark_server").url


@pytest.fixture
def spark_url(spark_address):
    """An empty store."""
    return f"{spark_address}/;schema=test_{secrets.token_hex(6)}"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with running(Path(sys.argv[1]).absolute()) as kept:
        print(f"export {URL_VARIABLE}={kept.url}", flush=True)
        kept.process.wait()
