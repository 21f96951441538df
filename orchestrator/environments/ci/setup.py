"""What a project's test job sets up, as far as it can be had inside the sandbox. Pure."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product, takewhile

from orchestrator.environments.ci.circleci import circleci_jobs
from orchestrator.environments.ci.commands import Command, commands_of
from orchestrator.environments.ci.following import FILES, Follower
from orchestrator.environments.ci.github import github_jobs
from orchestrator.environments.ci.gitlab import gitlab_jobs
from orchestrator.environments.ci.installs import (
    python_pins,
    python_requirements,
    services_started,
    system_packages,
)
from orchestrator.environments.ci.job import CiJob, Step
from orchestrator.environments.ci.steps import background_commands, offline_steps
from orchestrator.environments.ci.travis import travis_jobs
from orchestrator.environments.services.compose import Compose
from orchestrator.environments.services.service import Service
from orchestrator.environments.variables import (
    MAY_LEAVE_OUT_TESTS,
    NEVER_GUESSED,
    UNKNOWN,
    for_the_sandbox,
    may_be_set,
)
from orchestrator.toolchains.base import CiHints
from orchestrator.toolchains.detection import DetectedProject
from orchestrator.toolchains.folders import TreeFolder, join, relative, within
from orchestrator.workspace.withholding.sandbox_files import is_for_deployment

_ABOUT_TESTS = re.compile(r"test|unit|rspec", re.IGNORECASE)
_ABOUT_OTHER_WORK = re.compile(
    r"e2e|end.to.end|playwright|cypress|selenium|browser|doc(s|um)|release|publish|deploy|nightly"
    r"|lint|format|typ(e|ing)|mypy|bench|fuzz|docker|wheel|downstream|pypy|smoke|lowest|minim"
    r"|oldest|licen[cs]e|accessib|a11y|lighthouse",
    re.IGNORECASE,
)
_WRAPS_TESTS = re.compile(r"\b(py\.?test|manage\.py test)( |$)")


@dataclass(frozen=True, slots=True, kw_only=True)
class CiSetup:
    """From the test job of each project in the repository."""

    jobs: tuple[str, ...] = ()
    """Each as `file: name`. Where no job tests a project, its `make test` counts as one."""
    has_own_job: bool = False
    """Whether one of them is a CI's."""
    containers: tuple[str, ...] = ()
    """The names of those that the tests run in."""
    env_files: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    env_of_other_jobs: Mapping[str, str] = field(default_factory=dict)
    """Of those that test the same projects. Each may run a part of the tests."""
    withheld: frozenset[str] = frozenset()
    """Variables whose values only the CI system has."""
    versions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    services: tuple[Service, ...] = ()
    not_offered: tuple[str, ...] = ()
    steps: tuple[Command, ...] = ()
    """What prepares the tests and needs no network, such as creating a database."""
    servers: tuple[Command, ...] = ()
    """What is started in the background before the tests, the last one first."""
    hints: Mapping[tuple[str, str], CiHints] = field(default_factory=dict)
    """By a project's toolchain and root."""

    @property
    def describes_environment(self) -> bool:
        """Whether the jobs say all that the tests need. A container brings more of its own."""
        return self.has_own_job and not self.containers


@dataclass(frozen=True, slots=True)
class _TestJob:
    """A job that tests one project."""

    job: CiJob
    before: Sequence[Command]
    tests: Sequence[Command]
    score: int

    @property
    def is_read_in_full(self) -> bool:
        """Not if its command was followed: what was not understood may run more tests."""
        return self.job.is_read_in_full and not self.tests[0].caller


def read_ci(top: TreeFolder, projects: Sequence[DetectedProject], compose: Compose) -> CiSetup:
    follower = Follower(top, compose.own_containers)

    def commands(job: CiJob) -> list[Command]:
        return follower.follow(commands_of(job.steps, job.env))

    all_jobs = (*github_jobs(top), *gitlab_jobs(top), *circleci_jobs(top))
    jobs = [(job, commands(job)) for job in all_jobs]
    # Beside another system's file, Travis's is mostly one that nobody has removed.
    travis = [] if jobs else list(travis_jobs(top))
    setup = CiSetup()
    for project in projects:
        if found := [each for job, its in jobs if (each := _testing(job, its, project))]:
            best = max(found, key=lambda each: each.score)
            hints = _hints(best, project)
            is_only = hints.is_read_in_full and _is_only(best, jobs, project)
            hints = replace(hints, is_only_command=is_only)
            elsewhere = _of_other_jobs(found) | dict(setup.env_of_other_jobs)
            setup = _with(setup, best, hints, project, top)
            setup = replace(setup, has_own_job=True, env_of_other_jobs=elsewhere)
            continue
        others = (*travis, *_test_targets(top, project.root))
        found = [each for job in others if (each := _testing(job, commands(job), project))]
        found = [each for each in found if each.tests[0].tests(project.toolchain.name)]
        # Travis's job may be out of date, so it comes first only where it calls such a task.
        if task := min(found, key=lambda each: each.tests[0].caller is None, default=None):
            setup = _with(setup, task, _hints(task, project), project, top)
    return setup


def _is_only(
    chosen: _TestJob, jobs: Iterable[tuple[CiJob, Sequence[Command]]], project: DetectedProject
) -> bool:
    first, others = chosen.tests[0], _all_that_may_test(jobs, project)
    return all((c.folder, c.text) == (first.folder, first.text) for c in others)


def _variables(chosen: _TestJob) -> Mapping[str, str]:
    """A task may run only the quick tests, or run the others with other variables."""
    first, *others = chosen.tests
    if chosen.is_read_in_full:
        return first.env
    shared = {n: v for n, v in first.env.items() if all(c.env.get(n) == v for c in others)}
    return {name: value for name, value in shared.items() if not MAY_LEAVE_OUT_TESTS.search(name)}


def _of_other_jobs(found: Sequence[_TestJob]) -> dict[str, str]:
    """But for jobs that only may run tests, or whose tests may be meant for a deployed system."""
    env: dict[str, str] = {}
    for each in sorted(found, key=lambda each: each.score):
        names = f"{each.job.file}/{each.job.name}/{each.job.title.replace(' ', '-')}"
        if each.tests[0].tested_toolchains and not is_for_deployment(names):
            env |= for_the_sandbox(_variables(each))
    return {
        name: value
        for name, value in env.items()
        if not (MAY_LEAVE_OUT_TESTS.search(name) or NEVER_GUESSED.search(name))
    }


def _test_targets(top: TreeFolder, root: str) -> Iterator[CiJob]:
    for folder, program, name in product(dict.fromkeys((root, "")), FILES, ("test", "tests")):
        for file in filter(top.has, (join(folder, each) for each in FILES[program])):
            step = Step(script=f"{program} {name}", folder=folder)
            yield CiJob(file=file, name=name, steps=(step,))


def _all_that_may_test(
    jobs: Iterable[tuple[CiJob, Sequence[Command]]], project: DetectedProject
) -> Iterator[Command]:
    for job, commands in jobs:
        for command in chain(commands, commands_of(job.variants, {})):
            is_wrapped = _WRAPS_TESTS.search(command.text) and " install " not in command.text
            if command.tests(project.toolchain.name) or command.may_run_tests or is_wrapped:
                yield command


def _placed(command: Command, project: DetectedProject) -> Command:
    """A container mostly starts in the project's folder."""
    is_above = command.container and within(project.root, command.folder)
    return replace(command, folder=project.root) if is_above else command


def _testing(job: CiJob, commands: Sequence[Command], project: DetectedProject) -> _TestJob | None:
    toolchain = project.toolchain.name
    commands = [_placed(command, project) for command in commands]
    near = [c for c in commands if within(c.folder, project.root) or within(project.root, c.folder)]
    tests = [command for command in near if command.tests(toolchain)]
    score = 4 if tests else 0
    if not tests and (toolchain in job.versions or not job.versions):
        tests = [c for c in near if c.may_run_tests and not c.tested_toolchains]
        tests = [command for command in tests if command.words[0] != "coverage"]
    title = f"{job.file.rpartition('/')[2]} {job.title.strip(UNKNOWN + ' ') or job.name}"
    if not tests and toolchain in job.versions and _ABOUT_TESTS.search(title):
        score, tests = -2, [replace(command, is_nested=True) for command in near[-1:]]
    if not tests:
        return None
    score += 2 * bool(_ABOUT_TESTS.search(title)) - 6 * bool(_ABOUT_OTHER_WORK.search(title))
    score += 8 * job.checks_changes + bool(job.services) + (tests[0].folder == project.root)
    before = takewhile(lambda command: command.text != tests[0].text, commands)
    return _TestJob(job, list(before), tests, score)


def _hints(chosen: _TestJob, project: DetectedProject) -> CiHints:
    first = chosen.tests[0]
    # Python's command is only read for its arguments. Any other is run, with all that leads to it.
    is_run = project.toolchain.name != "python"
    command = (first.caller or first) if is_run else first
    needs_docker = any(c.container or "docker" in c.text for c in (command, first, *first.inner))
    is_below = (
        not is_run and command.folder != project.root and within(command.folder, project.root)
    )
    is_usable = command.is_plain and (is_below or command.folder == project.root)
    is_read_in_full = chosen.is_read_in_full and not is_below  # its paths start elsewhere
    if not (is_run or is_read_in_full):  # of two runners, either may miss the other's tests
        is_usable &= all(each.text == first.text for each in chosen.tests)
    scripts = (*(step.script for step in chosen.job.steps), *(each.text for each in chosen.before))
    return CiHints(
        uses_pipenv=any("pipenv" in script for script in scripts),
        is_read_in_full=is_read_in_full,
        test_folder=relative(command.folder, project.root) if is_below else "",
        requirements=tuple(python_requirements([*chosen.before, first], project.root)),
        pins=tuple(python_pins([*chosen.before, first], project.root)),
        test_command=command.text if is_usable and not (is_run and needs_docker) else None,
    )


def _with(
    setup: CiSetup, chosen: _TestJob, hints: CiHints, project: DetectedProject, top: TreeFolder
) -> CiSetup:
    """Where two jobs disagree, the earlier one wins."""
    job, toolchain, first = chosen.job, project.toolchain.name, chosen.tests[0]
    env = _variables(chosen)
    known = for_the_sandbox(env)
    steps = [step for step in offline_steps(chosen.before, top, known) if step not in setup.steps]
    return CiSetup(
        jobs=tuple(dict.fromkeys([*setup.jobs, f"{job.file}: {job.name}"])),
        has_own_job=setup.has_own_job,
        containers=(*setup.containers, *filter(None, [first.container])),
        env_files=(*first.env_files, *setup.env_files),
        env=known | dict(setup.env),
        env_of_other_jobs=setup.env_of_other_jobs,
        withheld=setup.withheld | {*filter(may_be_set, env.keys() - known.keys())},
        versions={toolchain: job.versions.get(toolchain, ())} | dict(setup.versions),
        packages=tuple(sorted({*setup.packages, *system_packages(chosen.before)})),
        services=(*setup.services, *job.services, *services_started(chosen.before)),
        not_offered=(*setup.not_offered, *job.not_offered),
        steps=(*setup.steps, *steps),
        servers=(*setup.servers, *background_commands(reversed(chosen.before))),
        hints={**setup.hints, (toolchain, project.root): hints},
    )
