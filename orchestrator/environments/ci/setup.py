"""What a project's test job sets up, as far as it can be had inside the sandbox. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from orchestrator.environments.ci.commands import Command, commands_of
from orchestrator.environments.ci.github import github_jobs
from orchestrator.environments.ci.gitlab import gitlab_jobs
from orchestrator.environments.ci.installs import python_installs, services_started, system_packages
from orchestrator.environments.ci.job import UNKNOWN, CiJob
from orchestrator.environments.services.service import Service
from orchestrator.environments.variables import NAME
from orchestrator.toolchains.base import CiHints
from orchestrator.toolchains.detection import DetectedProject
from orchestrator.toolchains.folders import TreeFolder, join, relative, within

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
_MAKES_A_FILE = ("cp", "ln", "touch", "mkdir")
_PREPARES = re.compile(
    r"(psql|createdb|createuser|mysql|mariadb|redis-cli) |chmod \S+ [\w.]|alembic .*upgrade"
    r"|(python[\d.]* )?\S*manage\.py (migrate|collectstatic|compilemessages|createcachetable)"
    r"|(django-admin|python -m django) compilemessages|pybabel compile|flask .*db upgrade"
    r"|(bundle exec |bin/)?(rails|rake) db:|mix ecto\.(create|migrate|setup)"
    r"|php artisan (key:generate|migrate)|(npx |pnpm (exec )?|yarn )prisma (migrate|db push)"
    r"|(npm run|pnpm( run)?|yarn( run)?|make) [\w:-]*(migrat|seed|db[:-](setup|create|push))"
    r"|((ba)?sh |python[\d.]* |\./)[\w./-]*(pre_?start|migrat|seed|initial_data|(init|create"
    r"|setup)[_-]?db)"
)
_REDIRECTED = re.compile(r"(?:echo|printf|cat) [^>]*>>?\s*([\w./-]+)(?:\s|$)", re.DOTALL)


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
            setup = _with(setup, max(found, key=lambda each: each.score), found, project, top)
    return setup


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
    others: Sequence[_TestJob],
    project: DetectedProject,
    top: TreeFolder,
) -> CiSetup:
    """Where two jobs disagree, the earlier one wins."""
    job, toolchain, first = chosen.job, project.toolchain.name, chosen.tests[0]
    env = {n: v for n, v in first.env.items() if NAME.fullmatch(n) and not _NOT_TAKEN.fullmatch(n)}
    known = {name: value for name, value in env.items() if not re.search(f"[{UNKNOWN}\0]", value)}
    plain = {(c.folder, c.text) for each in others for c in each.tests}
    hints = CiHints(
        requirements=tuple(python_installs([*chosen.before, first], project.root)),
        test_command=first.text if first.is_plain and first.folder == project.root else None,
        is_only_command=len(plain) == 1,
    )
    steps = [step for step in _offline_steps(chosen.before, top) if step not in setup.steps]
    return CiSetup(
        jobs=tuple(dict.fromkeys([*setup.jobs, f"{job.file}: {job.name}"])),
        env=known | dict(setup.env),
        withheld=setup.withheld | (env.keys() - known.keys()),
        versions={toolchain: job.versions.get(toolchain, ())} | dict(setup.versions),
        packages=tuple(sorted({*setup.packages, *system_packages(chosen.before)})),
        services=(*setup.services, *job.services, *services_started(chosen.before)),
        steps=(*setup.steps, *steps),
        hints={**setup.hints, (toolchain, project.root): hints},
    )


def _offline_steps(commands: Sequence[Command], top: TreeFolder) -> Iterator[Command]:
    for command in commands:
        is_known = not command.is_nested and not re.search(f"[{UNKNOWN}\0]|GITHUB_", command.text)
        if is_known and (_PREPARES.match(command.text) or _adds_a_file(command, top)):
            own = {n: v for n, v in command.env.items() if re.fullmatch("PG[A-Z]+|MYSQL_PWD", n)}
            yield replace(command, env={n: v for n, v in own.items() if UNKNOWN not in v})


def _adds_a_file(command: Command, top: TreeFolder) -> bool:
    """One that overwrote a file of the project would hide what a patch does to that file."""
    words, redirected = command.words, _REDIRECTED.match(command.text)
    if not redirected and (words[0] not in _MAKES_A_FILE or re.search("[*?|<>]", command.text)):
        return False
    target = join(command.folder, redirected[1] if redirected else words[-1])
    if target.startswith(("/", "..", "~")) and not target.startswith("/tmp/"):
        return False
    if words[0] == "cp":  # into a folder, or over one
        sources = [join(command.folder, word) for word in words[1:-1] if not word.startswith("-")]
        copied = [(source, p) for source in sources for p in top.paths if within(p, source)]
        places = (join(target, relative(p, s) or s.rpartition("/")[2]) for s, p in copied)
        return not top.has(target, *places)
    return not top.has(target)
