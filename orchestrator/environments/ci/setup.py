"""What a project's test job sets up, as far as it can be had inside the sandbox. Pure."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile

from orchestrator.environments.ci.commands import Command, commands_of
from orchestrator.environments.ci.github import github_jobs
from orchestrator.environments.ci.gitlab import gitlab_jobs
from orchestrator.environments.ci.installs import python_installs, services_started, system_packages
from orchestrator.environments.ci.job import UNKNOWN, CiJob
from orchestrator.environments.ci.steps import offline_steps
from orchestrator.environments.services.service import Service
from orchestrator.environments.variables import NAME
from orchestrator.toolchains.base import CiHints
from orchestrator.toolchains.detection import DetectedProject
from orchestrator.toolchains.folders import TreeFolder, within

_ABOUT_TESTS = re.compile(r"test|unit|rspec", re.IGNORECASE)
_ABOUT_OTHER_WORK = re.compile(
    r"e2e|end.to.end|playwright|cypress|selenium|browser|doc(s|um)|release|publish|deploy|nightly"
    r"|lint|format|typ(e|ing)|mypy|bench|fuzz|docker|wheel|downstream|pypy|smoke|lowest|minim|oldest",
    re.IGNORECASE,
)
# These belong to the CI machine, or to how the sandbox installs packages and reads results.
_NOT_TAKEN = re.compile(
    r"PATH|HOME|USER|SHELL|TERM|TMPDIR|BASH_ENV|ENV|IFS|VIRTUAL_ENV|PYTHON(HOME|HASHSEED|STARTUP)"
    r"|PYTEST_(PLUGINS|ADDOPTS|DISABLE_PLUGIN_AUTOLOAD)|NODE_(OPTIONS|PATH)|JAVA_HOME|DISPLAY"
    r"|GO(FLAGS|PROXY|PATH|ROOT|CACHE|MODCACHE|TOOLCHAIN|OS|ARCH)|RUST(C_\w+|DOC\w+|FLAGS|UP_\w+)"
    r"|(COUNCIL|LD|PIP|UV|POETRY|TOX|NPM_CONFIG|YARN|CARGO|BUNDLE|GIT|GITHUB|GH|DOCKER|COMPOSE)_\w*"
    r"|TOXENV|COVERAGE_\w+|\w*COLORS?(_FORCE)?|\w+_PROXY",
    re.IGNORECASE,
)
_ONLY_IN_CI = re.compile(f"[{UNKNOWN}\0]|^/(usr|opt|home)/")
_WRAPS_TESTS = re.compile(r"\b(py\.?test|manage\.py test)( |$)")


@dataclass(frozen=True, slots=True, kw_only=True)
class CiSetup:
    """From the test job of each project in the repository."""

    jobs: tuple[str, ...] = ()
    """Each as `file: name`."""
    env: Mapping[str, str] = field(default_factory=dict)
    withheld: frozenset[str] = frozenset()
    """Variables whose values only the CI system has."""
    versions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    services: tuple[Service, ...] = ()
    not_offered: tuple[str, ...] = ()
    steps: tuple[Command, ...] = ()
    """What prepares the tests and needs no network, such as creating a database."""
    hints: Mapping[tuple[str, str], CiHints] = field(default_factory=dict)
    """By a project's toolchain and root."""


@dataclass(frozen=True, slots=True)
class _TestJob:
    """A job that tests one project."""

    job: CiJob
    before: Sequence[Command]
    tests: Sequence[Command]
    score: int


def read_ci(top: TreeFolder, projects: Sequence[DetectedProject]) -> CiSetup:
    jobs = [
        (job, commands_of(job.steps, job.env)) for job in (*github_jobs(top), *gitlab_jobs(top))
    ]
    setup = CiSetup()
    for project in projects:
        found = [each for job, commands in jobs if (each := _testing(job, commands, project))]
        if found:
            best = max(found, key=lambda each: each.score)
            setup = _with(setup, best, _all_that_may_test(jobs, project), project, top)
    return setup


def _all_that_may_test(
    jobs: Iterable[tuple[CiJob, Sequence[Command]]], project: DetectedProject
) -> Iterator[Command]:
    for job, commands in jobs:
        for command in chain(commands, commands_of(job.variants, {})):
            is_wrapped = _WRAPS_TESTS.search(command.text) and " install " not in command.text
            if command.tests(project.toolchain.name) or command.may_run_tests or is_wrapped:
                yield command


def _testing(job: CiJob, commands: Sequence[Command], project: DetectedProject) -> _TestJob | None:
    toolchain = project.toolchain.name
    near = [c for c in commands if within(c.folder, project.root) or within(project.root, c.folder)]
    tests = [command for command in near if command.tests(toolchain)]
    score = 4 if tests else 0
    if not tests and (toolchain in job.versions or not job.versions):
        tests = [command for command in near if command.may_run_tests]
    title = f"{job.file.rpartition('/')[2]} {job.name}"
    if not tests and toolchain in job.versions and _ABOUT_TESTS.search(title):
        score, tests = -2, [replace(command, is_nested=True) for command in near[-1:]]
    if not tests:
        return None
    score += 2 * bool(_ABOUT_TESTS.search(title)) - 6 * bool(_ABOUT_OTHER_WORK.search(title))
    score += 8 * job.checks_changes + bool(job.services) + (tests[0].folder == project.root)
    before = takewhile(lambda command: command.text != tests[0].text, commands)
    return _TestJob(job, list(before), tests, score)


def _with(
    setup: CiSetup,
    chosen: _TestJob,
    others: Iterable[Command],
    project: DetectedProject,
    top: TreeFolder,
) -> CiSetup:
    """Where two jobs disagree, the earlier one wins."""
    job, toolchain, first = chosen.job, project.toolchain.name, chosen.tests[0]
    env = {n: v for n, v in first.env.items() if NAME.fullmatch(n) and not _NOT_TAKEN.fullmatch(n)}
    known = {name: value for name, value in env.items() if not _ONLY_IN_CI.search(value)}
    hints = CiHints(
        requirements=tuple(python_installs([*chosen.before, first], project.root)),
        test_command=first.text if first.is_plain and first.folder == project.root else None,
        is_only_command=all((c.folder, c.text) == (first.folder, first.text) for c in others),
    )
    steps = [step for step in offline_steps(chosen.before, top) if step not in setup.steps]
    return CiSetup(
        jobs=tuple(dict.fromkeys([*setup.jobs, f"{job.file}: {job.name}"])),
        env=known | dict(setup.env),
        withheld=setup.withheld | (env.keys() - known.keys()),
        versions={toolchain: job.versions.get(toolchain, ())} | dict(setup.versions),
        packages=tuple(sorted({*setup.packages, *system_packages(chosen.before)})),
        services=(*setup.services, *job.services, *services_started(chosen.before)),
        not_offered=(*setup.not_offered, *job.not_offered),
        steps=(*setup.steps, *steps),
        hints={**setup.hints, (toolchain, project.root): hints},
    )
