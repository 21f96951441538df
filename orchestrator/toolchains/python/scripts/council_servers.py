"""PostgreSQL and Redis as processes, in the form that Testcontainers expects of Docker.

Each has a port and empty data of its own. The programs are those of the sandbox's services.
"""

from __future__ import annotations

import atexit
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

SERVICES = Path("/services")
KINDS_BY_IMAGE = {
    r"postgres(ql)?|postgis|pgvector|timescaledb(-ha)?": ("postgresql",),
    r"redis(-stack(-server)?)?|valkey": ("redis", "valkey"),
}
INIT_FOLDER = "/docker-entrypoint-initdb.d"
HOST = "127.0.0.1"
LONGEST_START_S = 60


def words_of(command: str | Sequence[str] | None) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else list(command or ())


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def installed_kind(image: str) -> str:
    from docker.errors import DockerException

    name = image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    kinds = next((k for sign, k in KINDS_BY_IMAGE.items() if re.fullmatch(sign, name)), ())
    for kind in kinds:
        if (SERVICES / kind).exists():
            return kind
    raise DockerException(f"The sandbox has no server for the image {image}")


class Server:
    """In place of the Docker SDK's `Container`."""

    def __init__(self, image: str, options: Mapping[str, Any]) -> None:
        self.kind = installed_kind(image)
        self.has_postgis = "postgis" in image
        self.options = options
        self.given = {name: str(value) for name, value in (options["environment"] or {}).items()}
        self.port = int(next(filter(None, options["ports"].values()), None) or free_port())
        self.folder = Path(tempfile.mkdtemp(prefix="council-server-"))
        self.id = self.short_id = self.folder.name
        self.env = {
            **self.given,
            "PATH": f"{SERVICES / self.kind}/programs/bin:/usr/bin:/bin",
            "PGHOST": HOST,
            "PGPORT": str(self.port),
        }
        self.process: subprocess.Popen[bytes] | None = None
        atexit.register(self.remove)

    @property
    def status(self) -> str:
        return "running" if self.process and self.process.poll() is None else "exited"

    def start(self) -> None:
        arguments = words_of(self.options["command"])
        if arguments and re.fullmatch(r"postgres|\w+-server", arguments[0]):
            arguments.pop(0)
        if self.kind == "postgresql":
            self.start_postgresql(arguments)
        else:
            self.launch([f"{self.kind}-server", *arguments, "--port", str(self.port)], [])

    def start_postgresql(self, arguments: list[str]) -> None:
        data = self.folder / "data"
        is_new = not data.exists()
        if is_new:
            shutil.copytree(SERVICES / self.kind / "data", data)
            data.chmod(0o700)
        settings = ["-c", "dynamic_shared_memory_type=mmap", "-c", "timezone=UTC", "-F"]
        command = ["postgres", "-D", str(data), "-k", str(self.folder), *settings, *arguments]
        self.launch([*command, "-p", str(self.port)], ["pg_isready", "-U", "postgres"])
        if is_new:
            self.fill_postgresql()

    def fill_postgresql(self) -> None:
        """As its official image does."""
        user = self.given.get("POSTGRES_USER") or "postgres"
        database = self.given.get("POSTGRES_DB") or user
        if user != "postgres":
            self.call("createuser", "-U", "postgres", "--superuser", "--", user)
        if database != "postgres":
            self.call("createdb", "-U", user, "--", database)
        psql = ("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-U", user, "-d", database)
        if self.has_postgis:
            self.call(*psql, "-c", "CREATE EXTENSION postgis")
        for script in self.init_scripts():
            self.call(*(("bash",) if script.suffix == ".sh" else (*psql, "-f")), str(script))

    def init_scripts(self) -> list[Path]:
        by_name = {}
        for source, mount in self.options["volumes"].items():
            path, target = Path(os.path.abspath(source)), Path(mount["bind"])
            if str(target).startswith(INIT_FOLDER):
                inside = {each.name: each for each in path.glob("*")}
                by_name.update(inside if path.is_dir() else {target.name: path})
        return [by_name[name] for name in sorted(by_name) if name.endswith((".sql", ".sh"))]

    def launch(self, command: list[str], ready_check: list[str]) -> None:
        if self.is_listening():  # the tests would share that server's data without knowing
            raise RuntimeError(f"Port {self.port} is taken; let Testcontainers choose one.")
        deadline = time.monotonic() + LONGEST_START_S
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=log, stderr=log
            )
        while not self.is_listening() or (ready_check and self.exec_run(ready_check).exit_code):
            if self.status != "running" or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start: {self.logs().decode()}")
            time.sleep(0.02)

    def is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def call(self, *command: str) -> None:
        exit_code, output = self.exec_run(command)
        if exit_code:
            raise RuntimeError(f"{command[0]} failed: {output.decode()}")

    def exec_run(self, cmd: str | Sequence[str], **options: Any) -> Any:
        from docker.models.containers import ExecResult

        words = words_of(cmd)
        if words[0].endswith("-cli"):  # it reads no variable for the port
            words[:1] = [f"{self.kind}-cli", "-p", str(self.port)]
        env = {**self.env, **(options.get("environment") or {})}
        done = subprocess.run(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return ExecResult(done.returncode, done.stdout)

    def logs(self, **_: Any) -> bytes:
        return (self.folder / "log").read_bytes()

    def reload(self) -> None:
        """`status` is always up to date."""

    def stop(self, **_: Any) -> None:
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()

    def remove(self, **_: Any) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Engine:
    """In place of Testcontainers' `DockerClient`. Each container has one of its own."""

    def __init__(self, **_: Any) -> None:
        self.client = self

    def create(self, image: str, **options: Any) -> Server:
        self.server = Server(image, options)
        return self.server

    def start(self, server: Server) -> None:
        server.start()

    def run(self, image: str, **options: Any) -> Server:
        self.start(self.create(image, **options))
        return self.server

    def port(self, *_: Any) -> int:
        return self.server.port

    def host(self, *_: Any) -> str:
        return HOST

    gateway_ip = bridge_ip = host

    def get_connection_mode(self) -> Any:
        from testcontainers.core import container

        return container.ConnectionMode.docker_host

    def close(self) -> None:
        """There is no connection to Docker."""
