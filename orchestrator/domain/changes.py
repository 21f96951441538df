"""A change that no expert made: asking for its verdict, and the answer."""

from typing import Annotated

from pydantic import Field

from orchestrator.domain.requests import Checks, PathText, Ref, Text
from orchestrator.domain.results import DiffStat, Provisioning, Result
from orchestrator.domain.verdicts import Failure, GateReport, Verdict


class GateCall(Checks):
    """Which change to judge. By default it is the working files, against HEAD."""

    against: Ref | None = None
    head: Ref | None = None
    patch: Annotated[Text, Field(max_length=10_000_000)] | None = None
    """A diff, or the path of a file that holds one."""
    workspace: PathText | None = None
    min_verdict: Verdict | None = None


class GateResult(Result):
    """What the gate alone ends with."""

    change: str
    """In words, such as `the working files against HEAD`."""
    commits: tuple[str, ...] | None = None
    gate: GateReport | None = None
    """None if nothing changed, or if a review found no engine."""
    failures: tuple[Failure, ...] | None = None
    acceptance_files: tuple[str, ...] | None = None
    """Their paths. `failures` and the gate's reason may quote them, so no model gets those."""
    files_changed: tuple[str, ...]
    files_withheld: tuple[str, ...] | None = None
    """Changed files that stay out of the sandbox, and so out of the patch and its size."""
    diff_stat: DiffStat
    patch_path: str | None = None
    provisioning: Provisioning | None = None
