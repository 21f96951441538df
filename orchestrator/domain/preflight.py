"""What `expert-council check` finds out about a project."""

from orchestrator.domain.results import Provisioning, Result
from orchestrator.domain.verdicts import GateRun
from orchestrator.domain.wire import Json, Wire


class PartReadiness(Wire):
    """Whether the gate can judge a change to one project of the repository."""

    name: str
    ready: bool
    passed: int
    failed: int
    skipped: int
    duration_ms: int
    cause: str | None = None


class Problem(Wire):
    """Tests that fail or are skipped for one cause, or a cause for which none ran."""

    cause: str
    tests: tuple[str, ...] = ()
    """The first of them. A file that does not load stands for its tests."""
    count: int = 0
    remedy: str


class RunningService(Wire):
    """A server that runs beside the tests."""

    name: str
    version: str
    asked_version: str | None = None
    hosts: tuple[str, ...]
    ports: tuple[int, ...]


class Preflight(Wire):
    """The detected set-up and the baseline."""

    ok: bool
    """Whether the gate can tell a good patch from a bad one here, with no acceptance check."""
    reason: str
    parts: tuple[PartReadiness, ...]
    problems: tuple[Problem, ...]
    toolchains: tuple[str, ...]
    ci_jobs: tuple[str, ...]
    services: tuple[RunningService, ...]
    repairs: tuple[str, ...]
    stand_ins: tuple[str, ...]
    """Files that only the sandbox gets, such as a `.env` without its secrets."""
    image: str
    provisioning: Provisioning
    loads_from: dict[str, str]
    runs: tuple[GateRun, ...]
    failing: tuple[str, ...]
    flaky: tuple[str, ...]
    risks: tuple[str, ...]
    inferred: Json
    """The keys of an `.expert-council.yaml` that would give the same environment."""


class CheckResult(Result):
    """What `check` ends with."""

    workspace: str
    preflight: Preflight
    left_out: tuple[str, ...]
