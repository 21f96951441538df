"""What to build, install and run for a repository."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from orchestrator.environments.image_choice import CustomImage
from orchestrator.environments.plans.needs import Needs
from orchestrator.environments.plans.project_file import ProjectFile
from orchestrator.toolchains.base import ReportParser, Suite, ToolchainPlan
from orchestrator.toolchains.chain_reports import parse_chain
from orchestrator.toolchains.chains import run_every_part
from orchestrator.toolchains.folders import join, within
from orchestrator.toolchains.reports import merged
from orchestrator.toolchains.shell import only_folder_of

SCRATCH = "/tmp/council"


@dataclass(frozen=True, slots=True, kw_only=True)
class Subproject:
    """One project of the repository, with its plan."""

    name: str
    root: str
    plan: ToolchainPlan
    deps: str
    scratch: str

    @property
    def title(self) -> str:
        return f"{self.name} in {self.root or '.'}"


@dataclass(frozen=True, slots=True)
class Setup:
    """The user's own install. It follows the first part's, into the same volume."""

    command: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """A suite or a linter, with the place and the variables that it runs with."""

    command: str
    """The user's own is kept as it was typed. With a suite, what runs is `suite.command`."""
    folder: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    suite: Suite | None = None
    label: str = ""
    files_option: str = ""
    """As `Linter.files_option`."""
    only_files: tuple[str, ...] = ()
    """How the paths end that a linter is to check. Empty for all."""

    @property
    def name(self) -> str:
        label = self.label or (self.suite and self.suite.label) or self.command
        return f"cd {shlex.quote(self.folder)} && {label}" if self.folder else label

    @property
    def compiles(self) -> bool:
        """Whether it is one of our own commands for Go or Rust, which compile their tests first."""
        return bool(self.suite and self.suite.select)


@dataclass(frozen=True, slots=True, kw_only=True)
class ProjectPlan:
    """The image, the installs and the commands for a whole repository."""

    parts: tuple[Subproject, ...]
    image: CustomImage | None
    file: ProjectFile
    setup: Setup | None
    installs: bool
    suites: tuple[Job, ...]
    """Those of the packages that the patch touches come first, then those that depend on them."""
    linters: tuple[Job, ...]
    risks: tuple[str, ...]
    skip_remarks: tuple[str, ...]
    """What `python_skip_tests` does, which depends on the patch and its check."""
    needs: Needs = field(default_factory=Needs)
    versions_from_ci: Mapping[str, str] = field(default_factory=dict)
    """By toolchain, where the project's CI decided the language's version."""
    changed_services: tuple[str, ...] = ()
    """Those whose change keeps the runs with and without the patch from being compared."""
    changed_variables: tuple[str, ...] = ()
    """Those that only the runs with the patch get, with its values."""
    has_own_steps: bool = False
    """Whether the runs with the patch are prepared by other steps than those without it."""
    lacks_new_set_up: bool = False
    """Whether the patch has services, variables or steps that this plan does not follow."""
    packages_as_of: date | None = None
    left_out: tuple[str, ...] = ()
    """The roots of touched or dependent projects that are not tested, as there are too many."""

    def own_command(self, command: str, folder: str = "") -> Job:
        """A command that a person wrote, with results for each test if a known runner is in it."""
        return own_job(self.parts, command, folder)

    def variables_for(self, command: str) -> Mapping[str, str]:
        """What such a command needs besides the container's variables, if it starts in the root."""
        return variables_of_command(self.parts, command, "")

    @property
    def unlocked_python_suites(self) -> set[str]:
        """The names of those whose project has no lockfile."""
        parts = (p for p in self.parts if p.name == "python" and p.plan.manager == "pip")
        return {job.name for part in parts for job in self.suites_of(part)}

    def suites_of(self, part: Subproject) -> list[Job]:
        """The user's own commands may test any part."""
        return [
            job
            for job in self.suites
            if self.file.test or (within(job.folder, part.root) and job.env == part.plan.env)
        ]


def all_of(commands: Sequence[str]) -> str:
    """One script that stops at the first failure."""
    return "\n".join(("set -e", *(f"{command}\n[ $? = 0 ]" for command in commands)))


def own_job(parts: Sequence[Subproject], command: str, folder: str) -> Job:
    readers = {part.name: part.plan.reader for part in reversed(parts) if part.plan.reader}.values()
    reader = ReportParser(
        parse=partial(parse_chain, lambda output: merged(each.parse(output) for each in readers)),
        env={name: value for each in readers for name, value in each.env.items()},
    )
    suite = Suite(command=run_every_part(command), reader=reader, must_report=False, label=command)
    env = variables_of_command(parts, command, folder)
    return Job(command=command, folder=folder, env=env, suite=suite)


def variables_of_command(
    parts: Sequence[Subproject], command: str, folder: str
) -> Mapping[str, str]:
    """Those of the project that it runs in. A container has those of each language's first."""
    place = join(folder, only_folder_of(command))
    first = {part.name: part for part in reversed(parts)}
    later = (part for part in parts if part is not first[part.name] and within(place, part.root))
    return {name: value for part in later for name, value in part.plan.env.items()}
