"""The deployment on this machine, on loopback: PostgreSQL, the code location, the daemon and the webserver."""

from __future__ import annotations

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import filelock

DEPLOY = Path(__file__).resolve().parent
HOST = "127.0.0.1"
START_SECONDS, STOP_SECONDS = 180, 30


class Stack:
    """Processes that log to `home`, and are stopped in the reverse of the order in which they started."""

    def __init__(self, home: Path, held: ExitStack) -> None:
        self.home, self._held = home, held
        self.environment = os.environ | {"DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1"}
        self.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, command: Sequence[object], **options: Any) -> None:
        self._processes[name] = self._held.enter_context(self._running(name, list(map(str, command)), options))

    def wait_until(self, ready: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.refuse_if_ended()
            if time.monotonic() > deadline:
                raise click.ClickException(f"{what} did not start in {START_SECONDS} s. See the logs in {self.home}.")
            time.sleep(0.2)

    def refuse_if_ended(self) -> None:
        for name in (name for name, process in self._processes.items() if process.poll() is not None):
            log = self.home / f"{name}.log"
            last = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
            raise click.ClickException(f"The {name} process ended. {log} ends with:\n{last}")

    @contextmanager
    def _running(self, name: str, command: list[str], options: dict[str, Any]) -> Iterator[subprocess.Popen[bytes]]:
        # In a session of its own, so that Ctrl-C does not stop the database before those that write to it.
        with (self.home / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                command, stdout=log, stderr=log, env=self.environment, start_new_session=True, **options
            )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT)
                process.wait(STOP_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def start_postgres(stack: Stack) -> None:
    """A cluster of its own in the home folder, made on first use, with a random password."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parents[1].name))
    if not (initdb := versions[-1] if versions else shutil.which("initdb")):
        raise click.ClickException(
            "PostgreSQL's initdb is not installed. Install it, or set the DAGSTER_PG_ variables."
        )
    programs, folder, port = Path(initdb).resolve().parent, stack.home / "postgres", free_port()
    password, owner = folder / "password", _postgres_owner()
    if not (folder / "data").exists():
        folder.mkdir(mode=0o700, exist_ok=True)
        password.write_text(secrets.token_hex(16))
        for path in (folder, password) if owner else ():
            os.chown(path, owner["user"], owner["group"])
        options = [
            "--username=dagster",
            f"--pwfile={password}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
        ]
        made = subprocess.run([initdb, folder / "data", *options], capture_output=True, text=True, cwd="/", **owner)
        if made.returncode:
            raise click.ClickException(
                f"Cannot make a database in {folder}. Try another --home.\n{made.stderr.strip()}"
            )
    settings = [f"--port={port}", f"--listen_addresses={HOST}", "--unix_socket_directories="]
    stack.start("postgres", [programs / "postgres", "-D", folder / "data", *settings], cwd="/", **owner)
    ready = [str(programs / "pg_isready"), "--quiet", "--host", HOST, "--port", str(port)]
    stack.wait_until(lambda: not subprocess.call(ready), "PostgreSQL")
    values = {"HOST": HOST, "PORT": str(port), "USER": "dagster", "PASSWORD": password.read_text(), "DB": "postgres"}
    stack.environment |= {f"DAGSTER_PG_{name}": value for name, value in values.items()}


def fail_interrupted_runs(stack: Stack) -> None:
    """A run that was under way when the machine went down would hold up the queue. Failed, it is tried again."""
    import dagster as dg

    os.environ.update(stack.environment)
    status = dg.DagsterRunStatus
    with dg.DagsterInstance.get() as instance:
        for run in instance.get_runs(dg.RunsFilter(statuses=[status.STARTING, status.STARTED, status.CANCELING])):
            instance.report_run_failed(run, "The stack stopped during this run.")


def _postgres_owner() -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    users = {user.pw_name: user for user in pwd.getpwall()}
    user = users.get("postgres") or users["nobody"]
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex((HOST, port))


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("definitions", default="quality_pipeline.definitions")
@click.option("--home", default=".dagster/stack", type=click.Path(path_type=Path), help="Where history and logs go.")
@click.option("--port", default=3000, type=click.IntRange(1, 65535), help="The port of the UI.")
def main(definitions: str, home: Path, port: int) -> None:
    """Serve DEFINITIONS, a module or a .py file, until Ctrl-C. Its schedules and sensors are running.

    Dagster's history goes to the PostgreSQL database of the DAGSTER_PG_ variables, else to one that this starts.
    """
    home = home.resolve()
    home.mkdir(parents=True, exist_ok=True)
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a shell's `&` leaves SIGINT ignored
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as held:
        try:
            held.enter_context(filelock.FileLock(home / "lock", blocking=False))
        except filelock.Timeout:
            raise click.ClickException(f"A stack is already running in {home}. Stop it first.") from None
        if listens(port):
            raise click.ClickException(f"Port {port} is in use. Choose another with --port.")
        shutil.copyfile(DEPLOY / "dagster.yaml", home / "dagster.yaml")
        stack, code_port, url = Stack(home, held), free_port(), f"http://{HOST}:{port}"
        stack.environment |= {"DAGSTER_CODE_HOST": HOST, "DAGSTER_CODE_PORT": str(code_port)}
        stack.environment.setdefault("QUALITY_PIPELINE_UI", url)
        if not os.environ.get("DAGSTER_PG_HOST"):
            start_postgres(stack)
            fail_interrupted_runs(stack)  # in a database that others share, they could be live
        target = "--python-file" if definitions.endswith(".py") else "--module-name"
        stack.start("code", ["dagster", "code-server", "start", "-h", HOST, "-p", code_port, target, definitions])
        stack.wait_until(lambda: listens(code_port), "The code location")
        workspace = ["--workspace", DEPLOY / "workspace.yaml"]
        stack.start("webserver", ["dagster-webserver", "--host", HOST, "--port", port, *workspace])
        stack.wait_until(lambda: listens(port), "The webserver")  # it has now made Dagster's tables
        stack.start("daemon", ["dagster-daemon", "run", *workspace])
        click.echo(f"Dagster is at {url}. Logs are in {home}. Ctrl-C stops it.")
        while True:
            stack.refuse_if_ended()
            time.sleep(1)


if __name__ == "__main__":
    main()
