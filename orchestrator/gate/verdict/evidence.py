"""What the gate saw. Plain values, so that the decision needs no container."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from orchestrator.domain.test_results import SuiteReport

Reports = Mapping[str, SuiteReport]
"""By the suite's name."""

NO_LINE = ""
"""The one finding of a check that tells only by its exit status."""


@dataclass(frozen=True, slots=True)
class Lint:
    """One run of a linter or a type checker."""

    exit_code: int
    findings: tuple[str, ...]
    duration_ms: int = 0
    output: str = ""

    @property
    def crashed(self) -> bool:
        return bool(self.exit_code) and not self.findings


@dataclass(frozen=True, slots=True)
class Run:
    """What one fresh container made of one tree."""

    reports: Reports = field(default_factory=dict)
    lints: Mapping[str, Lint] = field(default_factory=dict)
    build_failures: Mapping[str, str] = field(default_factory=dict)
    modules: Mapping[str, str] = field(default_factory=dict)
    """Where each of the project's modules loads from."""
    foreign: tuple[str, ...] = ()
    """Those that load from an installed copy."""
    inconsistent: frozenset[str] = frozenset()
    """Tests that ended otherwise when they were run again."""
    rewritten: frozenset[str] = frozenset()
    """Files of the tree that the build changed, and files of tests that running them did."""
    planted: frozenset[str] = frozenset()
    """Tests and runner configuration that the build added."""


@dataclass(frozen=True, slots=True)
class Edits:
    """What a patch did to the means of checking it."""

    tests: frozenset[str] = frozenset()
    """Existing tests, helpers and data that it changed or removed."""
    added: frozenset[str] = frozenset()
    runner: frozenset[str] = frozenset()
    """Runner configuration and hooks, whether changed or added."""
    inline: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By source file: how the ids end of the tests in it whose text changed."""
    new_sources_hold_tests: bool = False


class Acceptance(Enum):
    """What the caller's command or files did, on the base and with the patch."""

    FIXED = "fixed"
    ALREADY_PASSED = "already passed"
    FLAKY = "flaky"
    FAILS = "fails"
    CANNOT_RUN = "cannot run"
    """What it names is not found, with or without the patch."""
    NOT_RUN = "not run"
    """It has no command, and no suite can run just its files."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that a verdict is decided from."""

    baseline: Run = field(default_factory=Run)
    original: Run = field(default_factory=Run)
    own: Run | None = None
    """The patch's code and tests, if it touches tests or their runner."""
    own_on_base: Run | None = None
    edits: Edits = field(default_factory=Edits)
    flaky: frozenset[str] = frozenset()
    acceptance: Acceptance | None = None
    must_pass: tuple[str, ...] = ()
    disallowed_paths: tuple[str, ...] = ()
    """Changed paths outside `allowedPaths`."""
    tampered: frozenset[str] = frozenset()
    """Tests and runner configuration that the patch's code wrote to inside the container."""
    lost: tuple[str, ...] = ()
    """The expert's work that the patch does not hold."""
    placeholders: tuple[str, ...] = ()
    """Files in which a "rest unchanged" comment stands where code was."""
    uninstalled: tuple[str, ...] = ()
    """Changed files in a part of the project whose dependencies could not be installed."""
    base_install_failure: str | None = None
    patched_install_failure: str | None = None
