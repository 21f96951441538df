"""What the gate saw. Plain values, so that the decision needs no container."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport

Reports = Mapping[str, SuiteReport]
"""By the suite's name."""

NO_LINE = ""
"""The one finding of a linter that tells only by its exit status."""


@dataclass(frozen=True, slots=True)
class Lint:
    """One run of a linter or a type checker."""

    exit_code: int
    findings: tuple[str, ...]
    duration_ms: int = 0
    output: str = ""
    only_files: tuple[str, ...] = ()
    """How the paths end that it was given. Empty for all."""

    def covers(self, finding: str) -> bool:
        is_whole = not self.only_files or finding == NO_LINE
        return is_whole or any(name in finding for name in self.only_files)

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
    has_few_repeats: bool = False
    """Whether time ran out before its red tests were repeated as often as is asked."""
    inconsistent: frozenset[str] = frozenset()
    """Tests that ended otherwise when they were repeated, perhaps for the lack of the others."""
    flaky: frozenset[str] = frozenset()
    """Tests whose repeats differed among themselves."""
    rewritten: frozenset[str] = frozenset()
    """Files of the tree that the build changed, and files of tests that running them did."""
    planted: frozenset[str] = frozenset()
    """Tests and runner configuration that the build added."""

    @property
    def cases(self) -> dict[str, Case]:
        cases: dict[str, Case] = {}
        for report in self.reports.values():
            in_both = cases.keys() & report.cases.keys()
            chosen = {t: max(report.cases[t], cases[t], key=_weight) for t in in_both}
            cases |= {**report.cases, **chosen}
        return cases

    @property
    def is_cut_off(self) -> bool:
        """Whether time ran out for one of its suites."""
        return any(report.end is End.INTERRUPTED for report in self.reports.values())

    def find(self, test: str) -> Case | None:
        return deciding_case(report.find(test) for report in self.reports.values())


def deciding_case(cases: Iterable[Case | None]) -> Case | None:
    """Of one test's results in several suites: a failure before a pass, a pass before a skip."""
    return max(filter(None, cases), key=_weight, default=None)


def _weight(case: Case) -> tuple[bool, bool, bool]:
    return case.outcome.red, case.expected_to_fail, case.outcome is Outcome.PASSED


@dataclass(frozen=True, slots=True, kw_only=True)
class Edits:
    """What a patch did to the means of checking it."""

    tests: frozenset[str] = frozenset()
    """Existing tests, helpers and data that it changed or removed."""
    added: frozenset[str] = frozenset()
    runner: frozenset[str] = frozenset()
    """Runner configuration and hooks, whether changed or added."""
    permitted: frozenset[str] = frozenset()
    """Those of all these files that `mayChangeTests` names."""
    inline: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By source file: how the ids end of the tests in it whose text changed."""
    changes_coverage: bool = False
    """Whether a change to `runner` looks like one to what coverage is demanded."""
    new_sources_hold_tests: bool = False
    adds_helpers: bool = False
    """Whether one of `added` holds no test. The patch's code may be what needs it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AcceptanceRuns:
    """The caller's command, or the suites on the caller's files."""

    before: Run
    after: Run
    """The patch's code, and the base's tests."""
    own: Run | None = None
    """The patch's code and tests, if the check does not pass without those."""
    own_on_base: Run | None = None
    flaky: frozenset[str] = frozenset()
    command: str | None = None
    files: frozenset[str] = frozenset()
    unrun_files: tuple[str, ...] = ()
    """Those of `files` that hold tests, and that no suite ran."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """One project of the repository, in which the patch changes files."""

    folder: str
    changed: tuple[str, ...]
    sources: tuple[str, ...] = ()
    """Those of `changed` that are source code, and that the patch keeps."""
    suites: tuple[str, ...] = ()
    is_installed: bool = True
    """Whether its install works on the base."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """All that a verdict is decided from."""

    baseline: Run = field(default_factory=Run)
    original: Run = field(default_factory=Run)
    """The patch's code, and the base's tests."""
    own: Run | None = None
    """The patch's code and tests, if it touches tests or their runner."""
    own_on_base: Run | None = None
    """The patch's tests on the code from before it: for a follow-up, its parent's."""
    is_follow_up: bool = False
    wants_failing_test: bool = False
    changed: tuple[str, ...] = ()
    """The paths that the patch changes."""
    changed_code: tuple[str, ...] = ()
    """With `wants_failing_test`: the files in which the patch changes more than tests."""
    changed_assertions: tuple[str, ...] = ()
    """With `wants_failing_test`: the files in which it replaces lines of existing tests."""
    unresolved: tuple[str, ...] = ()
    """Files that still hold the conflict markers of a rebase."""
    edits: Edits = field(default_factory=Edits)
    flaky: frozenset[str] = frozenset()
    newly_flaky: frozenset[str] = frozenset()
    """Those of `flaky` that were never seen to fail on the base."""
    unconfirmed: frozenset[str] = frozenset()
    """Failing in the baseline, and in none of the runs that were to confirm that."""
    acceptance: AcceptanceRuns | None = None
    must_pass: tuple[str, ...] = ()
    may_change: tuple[str, ...] = ()
    task_words: frozenset[str] = frozenset()
    """The words of the task and of the changed paths. A module so named is the project's own."""
    parts: tuple[Part, ...] = ()
    unloaded_tests: Mapping[str, int] = field(default_factory=dict)
    """About how many tests each file or folder holds that did not load in `original`."""
    outside_projects: tuple[str, ...] = ()
    """Changed source files that belong to no project."""
    built_sources: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By the step that builds them: changed files that no runner reports as loaded."""
    disallowed_paths: tuple[str, ...] = ()
    """Changed paths outside `allowedPaths`."""
    tampered: frozenset[str] = frozenset()
    """Tests and runner configuration that the patch's code wrote to inside the container."""
    lost: tuple[str, ...] = ()
    """The expert's work that the patch does not hold."""
    withheld: tuple[str, ...] = ()
    """Files that the change touches, and that no container gets."""
    placeholders: tuple[str, ...] = ()
    """Files in which a "rest unchanged" comment stands where code was."""
    new_exits: tuple[str, ...] = ()
    """Files that now end their process as they load."""
    decided_by_new_scripts: frozenset[str] = frozenset()
    """Exit statuses of the acceptance command that a script of the patch gives as it likes."""
    overwritten: tuple[str, ...] = ()
    """Changed source files that `acceptanceFiles` replace, so that the check never saw them."""
    environment_gaps: tuple[str, ...] = ()
    """A sentence for each language whose version is not the project's, and each missing service."""
    not_installed: tuple[str, ...] = ()
    """What the patch asks for, and `install_dependencies` did not allow."""
    missing_packages: tuple[str, ...] = ()
    """What the base asks for, and its install had to leave out."""
    stale_inputs: tuple[str, ...] = ()
    """Changed files from whose old content the project's hooks made part of the install."""
    left_out: tuple[str, ...] = ()
    """Projects that the patch may affect, beyond the number that one run tests."""
    base_install_failure: str | None = None
    patched_install_failure: str | None = None

    @property
    def last(self) -> Run:
        """The run of the patch as it would be applied."""
        return self.own or self.original
