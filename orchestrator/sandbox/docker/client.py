"""Reaching one engine through the Docker SDK, whose errors stop here."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from orchestrator.config.sandbox import EngineSettings
from orchestrator.domain.errors import SandboxError
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop_cancellable

if TYPE_CHECKING:
    from docker import APIClient

T = TypeVar("T")

_REQUEST_TIMEOUT_S = 300
_PROBE_TIMEOUT_S = 10
_SSH_PROBE_TIMEOUT_S = 45
"""Longer than ssh waits for its host, so that its own complaint is the one shown."""
_POLL_S = 0.05
_STAND_IN_FOR_ROOT = 10_001
_TLS_FAULT = re.compile(r"(?<=\[SSL: )\w+")


class EngineRefusal(SandboxError):
    """The engine is alive, and said no."""

    def __init__(self, status: int | None, explanation: str) -> None:
        super().__init__(f"The container engine refused: {clamp(one_line(explanation), 500)}")
        self.status = status


@contextmanager
def unless_status(*statuses: int) -> Iterator[None]:
    """Ignores a refusal with one of these HTTP statuses."""
    try:
        yield
    except Exception as error:
        response = getattr(error, "response", None)
        if getattr(error, "status", getattr(response, "status_code", None)) not in statuses:
            raise


def wait_for_removal(api: "APIClient", container_id: str, seconds: float) -> bool:
    """It polls, since the engine's own wait may never end if it starts during the removal."""
    deadline = time.monotonic() + seconds
    with unless_status(404):
        while api.inspect_container(container_id):
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_S)
    return True


@dataclass(frozen=True, slots=True, kw_only=True)
class EngineFacts:
    """What an engine says about itself."""

    running: int
    cores: int
    rootless: bool
    limits_cpu: bool
    is_podman: bool = False

    @property
    def user(self) -> tuple[int, int]:
        """Who a container runs as: able to write our files, and never the host's root."""
        if self.rootless:
            return 0, 0  # the ordinary user who runs the engine; any other id cannot write
        if os.getuid() == 0:
            return _STAND_IN_FOR_ROOT, _STAND_IN_FOR_ROOT
        return os.getuid(), os.getgid()


class DockerClient:
    """The connection to one engine."""

    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings
        self._version: str | None = None
        self.name = settings.host or os.environ.get("DOCKER_HOST") or "default"

    @contextmanager
    def client(self, timeout: int = _REQUEST_TIMEOUT_S) -> Iterator["APIClient"]:
        """A client for one job, since the SDK's pools are not safe between threads. Blocks."""
        from docker.errors import APIError, DockerException
        from urllib3.exceptions import HTTPError

        from orchestrator.sandbox.docker.connecting import connect

        try:
            api = connect(self._environment(), self._version, timeout)
            self._version = api.api_version
            with api:
                yield api
        except APIError as error:
            raise EngineRefusal(error.status_code, str(error.explanation or error)) from error
        except (DockerException, HTTPError, OSError) as error:
            raise SandboxError(self._unreachable(error)) from error

    async def ask(self, job: Callable[["APIClient"], T], timeout: int = _REQUEST_TIMEOUT_S) -> T:
        def run() -> T:
            with self.client(timeout) as api:
                return job(api)

        return await off_loop_cancellable(run)

    async def facts(self) -> EngineFacts:
        timeout = _SSH_PROBE_TIMEOUT_S if self.name.startswith("ssh://") else _PROBE_TIMEOUT_S
        info: dict[str, Any] = await self.ask(lambda api: api.info(), timeout)
        if info.get("OSType", "linux") != "linux":
            raise SandboxError(f"The engine {self.name} runs Windows containers; switch to Linux.")
        return EngineFacts(
            running=info.get("ContainersRunning", 0),
            cores=info.get("NCPU") or 1,
            rootless="name=rootless" in (info.get("SecurityOptions") or ()),
            limits_cpu=bool(info.get("CpuCfsQuota")),
            is_podman="BuildahVersion" in info,
        )

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ)
        if self._settings.host:
            environment = {"DOCKER_HOST": self._settings.host}
        if self._settings.cert_path:
            folder = str(self._settings.cert_path.expanduser())
            environment |= {"DOCKER_CERT_PATH": folder, "DOCKER_TLS_VERIFY": "1"}
        return environment

    def _unreachable(self, error: Exception) -> str:
        engine = "The container engine" + ("" if self.name == "default" else f" at {self.name}")
        detail = clamp(one_line(str(error)), 200)
        if tls := _TLS_FAULT.search(str(error)):
            return (
                f"{engine} did not agree on TLS ({tls[0]}); check ca.pem, cert.pem and key.pem in "
                "its cert_path, and that its certificate names this host."
            )
        if "Permission denied" in detail:
            return f"{engine} refuses this user; join the docker group, or use rootless Docker."
        if "No such file" in detail or "Connection refused" in str(error):
            return f"{engine} is not running; start Docker or Podman, or correct DOCKER_HOST."
        return f"{engine} cannot be reached ({detail}); check that `docker info` works."
