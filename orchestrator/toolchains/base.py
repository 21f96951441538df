"""The shape of a toolchain: data and pure functions, which the provisioner and the gate act on.

To add a language, write a module that defines a `Toolchain`, name it in `detection.py`, and give
it `images/NAME/Dockerfile`, which starts with `ARG BASE` and `FROM ${BASE}` so that it can be laid
over another language's. Commands are lines for `sh`, and run in the plan's root unless they say
otherwise. Paths and patterns (as in .gitignore) are relative to that root too.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import Enum, auto

from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.folders import TreeFolder, decode
from orchestrator.toolchains.manifests import Blend
from orchestrator.toolchains.reports import Parser

RISK = "expert-council risk: "
"""A line of an install's output that starts with this is kept, and shown with every result."""
NOT_AS_LOCKED = "The locked versions could not be installed, so newer ones were."
"""The risk after which no result is about the versions that the project uses."""
MISSING = "expert-council missing: "
"""Followed by `[requirement, error]` in JSON, for each package that an install had to leave out."""
UNUSED = "expert-council: the install is unchanged"
"""A `PROJECT_HOOK` step prints this line if what it read has no bearing on the install."""
ANSWER = "expert-council answer: "
"""A question's lines that start with this reach later steps, in the scratch file `ANSWERS`."""
ANSWERS = "answers"


@dataclass(frozen=True, slots=True, kw_only=True)
class CiHints:
    """What the job that tests a project in its CI installs and runs."""

    requirements: tuple[str, ...] = ()
    """For Python: packages, `-r FILE`, `--extra NAME` and `--group NAME` (`*` for all)."""
    pins: tuple[str, ...] = ()
    """For Python: the exact versions that it installs some of those packages at."""
    test_command: str | None = None
    """Only if it is plain: no variable or condition decides what it does."""
    test_folder: str = ""
    """For Python: where that command starts, from the project's root."""
    is_read_in_full: bool = True
    """False where other commands may have been missed, so that no option may choose tests."""
    is_only_command: bool = False
    """Whether no other command tests the project, so that this one leaves no test to another."""
    uses_pipenv: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class ProjectContext:
    """One project in a repository, as a toolchain is asked to plan it."""

    base: TreeFolder
    """Commands, versions and anything that runs during the install come from here."""
    patched: TreeFolder
    """Only dependencies come from here. Without a patch it equals `base`."""
    members: tuple[str, ...]
    """The folders below the root that have a manifest of their own."""
    deps: str
    """Where the install's volume is mounted: writable in the install, read-only afterwards."""
    scratch: str
    """An empty, writable folder in each container, for build products."""
    version: str | None = None
    """The user's nearest tag."""
    installs: bool = True
    """False if the operator turned installs off, so that `deps` will not exist."""
    has_setup: bool = False
    """Whether the user's own set-up command follows the install."""
    foreign: tuple[str, ...] = ()
    """Folders below the root that hold other people's code, whose tests are not to be run."""
    siblings: tuple[str, ...] = ()
    """The packages of the language's other projects, as folders from the repository's root."""
    chosen_packages: tuple[str, ...] = ()
    """For Python: the user's own requirements, which hold against a manifest's pins."""
    extra_packages: tuple[str, ...] = ()
    """For Python: requirements that no manifest has, from a repair."""
    overriding: frozenset[str] = frozenset()
    """For Python: packages whose listed version holds against what others ask for, by a repair."""
    import_paths: tuple[str, ...] = ()
    """For Python: more folders to import from, from a repair. They are relative to the root."""
    packages_as_of: date | None = None
    """For Python: the day after which no release is wanted."""
    skipped_tests: tuple[str, ...] = ()
    """For Python: the ids of tests, classes, files and folders that the user wants left out."""
    ci: CiHints = field(default_factory=CiHints)


class StepKind(Enum):
    """What a step of an install does. From that, `installs/access.py` decides what it gets."""

    FETCH = auto()
    """A package manager downloads what `Install.files` ask for, and runs none of the project."""
    HOOKED_FETCH = auto()
    """The same, but those files can make it run code of the project's."""
    SCRIPT = auto()
    """The project's own build script downloads, and may read any file that is not hidden."""
    QUESTION = auto()
    """The project's own build script says what it needs. See `ANSWER`."""
    BUILD = auto()
    """What was fetched is built."""
    LINK = auto()
    """Something is made from `Install.files` and the names of the other files."""
    PROJECT_HOOK = auto()
    """The project's own hooks, such as `postinstall`, change what was fetched."""
    WARM = auto()
    """What was fetched is compiled, by a tool that needs the source for that."""


@dataclass(frozen=True, slots=True)
class InstallStep:
    """One command of an install, in a container of its own."""

    kind: StepKind
    command: str
    env: Mapping[str, str] = field(default_factory=dict)
    """Laid over `ToolchainPlan.env`, for instance to switch offline mode off."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Install:
    """Runs once. Only what it puts in `ProjectContext.deps` is kept."""

    steps: tuple[InstallStep, ...]
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The manifests, the lockfiles and what they name. With the steps, these are the cache's key.

    Take manifests and lockfiles from the patched tree, but without what would run a script of the
    patch's or fetch from a place that it chose.
    """
    label: str = ""
    """The command in short, for people."""
    wanted: frozenset[str] | None = None
    """Each package with the version asked for. By default, each line of `files` counts as one."""
    may_fall_back: bool = False
    """Whether a risk that it prints means that it installed other packages than were asked for."""
    hidden: tuple[str, ...] = ()
    """Source that a script step has no need for."""
    unwatched: tuple[str, ...] = ()
    """Source that a script step reads with no effect on what it fetches."""
    excerpts: Mapping[str, Callable[[str], str]] = field(default_factory=dict)
    """Secret files that also say where packages come from, each with what takes only that part."""
    also_at: tuple[str, ...] = ()
    """Further absolute paths for the volume, once it is filled. One in the tree may stay empty."""

    @property
    def requirements(self) -> frozenset[str]:
        """A patch that adds to these needs `install_dependencies`."""
        if self.wanted is not None:
            return self.wanted
        return frozenset(
            f"`{line.strip().removesuffix(',')}` in {path}"
            for path, content in self.files.items()
            for line in decode(content).splitlines()
            if line.strip()
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportParser:
    """How to get a result for each test. It is also tried on commands that the user wrote."""

    parse: Parser
    env: Mapping[str, str] = field(default_factory=dict)
    """Set for the gate's test commands only, to make the runner report."""
    selects_files: bool = False
    """Whether $COUNCIL_ONLY may name test files, so that it runs those and no others."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Suite:
    """A test command. It should go on after a failure, and take no result from a cache.

    It finds an empty folder for its reports in $COUNCIL_REPORTS. If set, $COUNCIL_ONLY names a
    file with the only ids to run, and $COUNCIL_FIRST one with the test files to run first, one
    a line. Heeding them saves time, and is never needed.
    """

    command: str
    folder: str = ""
    """Where it runs, and the package that it tests."""
    reader: ReportParser | None = None
    """By default the plan's. Without either, the exit code is the result."""
    select: Callable[[Sequence[str]], str] | None = None
    """The command for at least these ids. Without it, `command` runs again."""
    must_report: bool = True
    """Whether no report means a crash. False for a script, which may not start a known runner."""
    label: str = ""
    """The command as a person would type it, if `command` has plumbing."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Linter:
    """A type check or linter that prints each finding as a line with `file:line` or `file(line`."""

    command: str
    types: bool = False
    label: str = ""
    """The command as a person would type it, if `command` has plumbing."""
    files_option: str = ""
    """If it judges each file by itself: the option that takes patterns of the files to check."""


InlineTests = Callable[[str, bytes], Mapping[str, str]]
"""From a path and its content: the text of each test in it, by how the test's id ends."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """Which files a patch could edit to change the result without changing the code."""

    tests: tuple[str, ...] = ()
    """Tests and their helpers. Test data under the usual names is known to the gate."""
    not_tests: tuple[str, ...] = ()
    """Source that is only named like a test: it holds none, and the base's product code uses it."""
    sources: tuple[str, ...] = ()
    """The language's source files, such as `*.py`."""
    runner: tuple[str, ...] = ()
    """Files that only configure or hook into the runner, the type check or the linter."""
    shadows: tuple[str, ...] = ()
    """Files that would take the runner's place. They count as `runner` if the patch adds them."""
    manifests: Mapping[str, Blend] = field(default_factory=dict)
    """Files that hold runner sections beside the dependencies."""
    separable: Mapping[str, Blend] = field(default_factory=dict)
    """Source files whose tests can be swapped, such as Rust's test modules."""
    inseparable: Mapping[str, InlineTests] = field(default_factory=dict)
    """Source files whose tests cannot, such as doctests."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolchainPlan:
    """How to build, install and test one project."""

    recipe: Recipe
    """Its arguments ask for a version. If that cannot be built, the recipe without them is used."""
    manager: str
    install: Install | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """For every command. In a list such as PATH, a last entry `$PATH` keeps what was there."""
    chosen_env: frozenset[str] = frozenset()
    """The names in `env` that the project's files gave."""
    helpers: Mapping[str, str] = field(default_factory=dict)
    """Text files for `ProjectContext.scratch` in every container. All but .json key the install."""
    prepare: str | None = None
    """Links or builds the project, offline. If only the patch makes it fail, the build is broken.

    What it writes into the tree stays out of the patch.
    """
    rebuild: str | None = None
    """The part of `prepare` that makes what tests run from the source, so must follow an edit."""
    locate: str | None = None
    """Prints a line `name path` for each of the project's modules, to catch an installed copy."""
    suites: tuple[Suite, ...] = ()
    reader: ReportParser | None = None
    """For its suites, and for test and acceptance commands that the user wrote."""
    linters: tuple[Linter, ...] = ()
    layout: Layout = field(default_factory=Layout)
    dependencies: frozenset[str] = frozenset()
    """The names of the patched tree's direct dependencies. New ones are flagged."""
    system_packages: tuple[str, ...] = ()
    """Debian's, without which the base's dependencies are known not to build or load."""
    runner_env: Mapping[str, str] = field(default_factory=dict)
    """Variables that the test runner sets by itself. They may name a service's details."""
    task_lines: tuple[str, ...] = ()
    """What a task runner such as tox runs up to the base's tests. Some of it may prepare them."""
    patched_task_lines: tuple[str, ...] = ()
    declared: Mapping[str, str] = field(default_factory=dict)
    """For Python: each requirement that the base declares for any purpose, by package."""
    pins: tuple[str, ...] = ()
    """For Python: the lines of the base's lockfile and constraints."""
    scripts: Mapping[str, str] = field(default_factory=dict)
    """The patched manifests' hooks that run on install, by name. Changed ones are flagged."""
    version_gap: str | None = None
    """A sentence, if the language differs from the project's pin by more than a patch release."""
    install_gaps: tuple[str, ...] = ()
    """A sentence for each change that the install leaves out, and that no test run would miss."""
    test_gaps: tuple[str, ...] = ()
    """A sentence for each place that the suites leave out, and that the patch may add tests to."""
    risks: tuple[str, ...] = ()
    """A version that is not met, scripts that could not be suppressed, a refused dependency."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Toolchain:
    """One language: how its projects are found, and the function that plans each."""

    name: str
    manifests: tuple[str, ...]
    """File names, or patterns such as `*.csproj`, that make their folder a project."""
    plan: Callable[[ProjectContext], ToolchainPlan | None]
    """None if the site turns out not to be a project. It never raises for a malformed file."""
    loose_tests: tuple[str, ...] = ()
    """Test files that make the repository a project, even with no manifest above them."""
    sources: tuple[str, ...] = ()
    """Files that make the repository a project if no toolchain found any."""
