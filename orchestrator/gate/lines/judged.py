"""What the gate hands on to line evidence."""

from dataclasses import dataclass

from orchestrator.domain.requests import Checks
from orchestrator.domain.trees import TreeId
from orchestrator.gate.files.reading import PatchReading
from orchestrator.gate.verdict.evidence import Evidence


@dataclass(frozen=True, slots=True)
class Judged:
    """What a verdict was made from."""

    reading: PatchReading
    evidence: Evidence
    checks: Checks
    start: TreeId
    """What the expert began from."""
    cores: int
    """How many containers may run at once."""
