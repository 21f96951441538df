"""Which files are tests, test data or runner configuration. Names say, and the base corrects."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Self

from orchestrator.domain.trees import TreeId
from orchestrator.environments.plans.project_file import NAMES
from orchestrator.environments.plans.project_plan import Job, ProjectPlan
from orchestrator.gate.files.new_scripts import LOOKS_FOR_SUCCESS, SAYS_NOTHING
from orchestrator.toolchains.base import Layout
from orchestrator.toolchains.folders import TreeFolder, decode, join, matcher, relative, within
from orchestrator.toolchains.shell import is_check, run_scripts
from orchestrator.toolchains.source_files import is_code
from orchestrator.workspace.trees import TreeStore

_TEST_DATA = (
    "testdata/", "test_data/", "test-data/", "__fixtures__/", "/fixtures/", "__snapshots__/",
    "/golden/", "/expected/", "*.snap", "*.golden", "*.ambr", "*.expected", "*.approved.*",
    "/expected*.txt", "/expected*.json", "/expected*.csv", "/test_*.txt", "/test_*.json",
)  # fmt: skip
_WITHOUT_A_TOOLCHAIN = ("tests/", "test/", "/spec/", "/t/", "test[-_.]*", "*[-_.]test.*", "*.bats")
_MANIFESTS = (
    "pyproject.toml", "setup.cfg", "requirements*.txt", "package.json", "*.lock", "*-lock.*",
    "Cargo.toml", "go.mod", "go.sum", "pom.xml", "Gemfile", "composer.json", "Makefile",
)  # fmt: skip
_COMPARES_OUTPUT = re.compile(r"(?<!\|)\|\s*([ef]?grep|diff|cmp|jq)\b|(^|[;&] *)(test|\[+) .*[$`]")
_HOLDS_TESTS = re.compile(
    r"^\s*(?:async\s+)?def test|^\s*(?:await\s+)?(?:it|test|describe)(?:\.\w+)*\s*[(\"']"
    r"|#\[(?:\w+::)*test\b|^func Test|@Test\b|function test",
    re.MULTILINE,
)


def holds_tests(path: str, content: bytes) -> bool:
    return is_code(path) and _HOLDS_TESTS.search(decode(content)) is not None


@dataclass(frozen=True, slots=True)
class FileKinds:
    """Answers for any path, from the base's files and `.expert-council.yaml`."""

    project_plan: ProjectPlan
    base: TreeFolder
    files_holding: Callable[[str], Iterable[str]]
    """The base's files in which a text occurs."""

    @classmethod
    def of(cls, store: TreeStore, base: TreeId, project_plan: ProjectPlan) -> Self:
        search = cache(partial(store.files_holding, base))
        return cls(project_plan, TreeFolder(store.view(base)), search)

    def is_test(self, path: str) -> bool:
        """Tests, their helpers, and the data that goes by a usual name."""
        file = self.project_plan.file
        if _matches(file.not_tests, path) or _matches(file.tests, path):
            return not _matches(file.not_tests, path)
        layouts = list(self.layouts(path))
        return any(matcher(*layout.tests)(seen) for layout, seen in layouts) and not any(
            matcher(*layout.not_tests)(seen) for layout, seen in layouts
        )

    def is_runner(self, path: str, *, is_new: bool) -> bool:
        """Whether it only configures or hooks into a runner, or would take the runner's place."""
        return not self.is_declared_source(path) and any(
            matcher(*layout.runner, *(layout.shadows if is_new else ()))(seen)
            for layout, seen in self.layouts(path)
        )

    def is_declared_source(self, path: str) -> bool:
        return _matches(self.project_plan.file.not_tests, path)

    def is_test_data(self, path: str) -> bool:
        """Whether the base's tests name this file or its folder, and its product code does not."""
        if is_code(path) or matcher(*_MANIFESTS)(path) or self.is_declared_source(path):
            return False
        if (self.base.read(path) or b"").startswith(b"#!"):
            return False
        file = PurePosixPath(path)
        if self._code_that_names(file.name):
            return self._only_tests_name(file.name)
        # Its folder may be named in its place, as in `Path("examples") / name`.
        for folder in file.parents[:-1]:
            inside = [other for other in self.base.paths if within(other, str(folder))]
            if any(map(is_code, inside)):  # then tests may name it for that code alone
                return self._only_tests_name(folder.name) and self._only_tests_name(file.suffix)
            if inside and self._code_that_names(folder.name):
                return self._only_tests_name(folder.name)
        return len(file.parts) == 1 and self._only_tests_name(f"*{file.suffix or path}")

    def layouts(self, path: str) -> Iterator[tuple[Layout, str]]:
        """Each layout that has a say about `path`, with the path as that layout sees it."""
        project_plan = self.project_plan
        general = Layout(tests=_TEST_DATA, runner=tuple(f"/{name}" for name in NAMES))
        yield general, path
        for part in project_plan.parts:
            if within(path, part.root):
                yield part.plan.layout, relative(path, part.root)
                yield general, relative(path, part.root)
            else:  # a runner also looks for its configuration in the folders above
                layout = part.plan.layout
                if within(part.root, path.rpartition("/")[0]):
                    yield Layout(runner=layout.runner, manifests=layout.manifests), path
        for job in project_plan.suites:
            owner = [part for part in project_plan.parts if within(job.folder, part.root)]
            if job.folder and within(path, job.folder):
                yield from ((part.plan.layout, relative(path, job.folder)) for part in owner)
        if project_plan.file.test or not project_plan.suites:
            yield Layout(tests=_WITHOUT_A_TOOLCHAIN), path

    def scripts_of(self, jobs: Iterable[Job]) -> set[str]:
        """The base's scripts that these commands start."""
        return {
            join(job.folder, path)
            for job in jobs
            for path in run_scripts(job.command, self.base.into(job.folder))
            if not self.is_declared_source(join(job.folder, path))
        }

    def checks_named_by(self, jobs: Sequence[Job], paths: Iterable[str]) -> set[str]:
        """Those of `paths` that a command names, and that are not the program under test."""
        started, found = self.scripts_of(jobs), set()
        words = {join(j.folder, word) for j in jobs for word in re.findall(r"[\w./-]+", j.command)}
        for path in (words | started).intersection(paths):
            content = self.base.read(path) or b""
            if (path in started and _checks(path, content)) or (
                holds_tests(path, content) and not self.is_test(path) and not path.endswith(".rs")
            ):
                found.add(path)
        return {path for path in found if not self.is_declared_source(path)}

    def new_checks_of(self, job: Job, patched: TreeFolder, added: set[str]) -> set[str]:
        """The checks that a command starts and that the patch itself brings."""
        command = LOOKS_FOR_SUCCESS.sub("", job.command)
        started = run_scripts(command, patched.into(job.folder))
        if _COMPARES_OUTPUT.search(command):  # the program under test may hold an assert
            started = set(filter(is_check, started))
        # A script that comes last and gets no input decides by itself: an empty one would pass.
        last = [join(job.folder, word) for word in SAYS_NOTHING.sub("", command).split()[-1:]]
        return {
            path
            for path in added.intersection(join(job.folder, each) for each in started)
            if path in last or _checks(path, patched.read(path) or b"")
            if not self.is_declared_source(path)
        }

    def _only_tests_name(self, name: str) -> bool:
        users = self._code_that_names(name)
        return bool(users) and all(map(self.is_test, users))

    def _code_that_names(self, name: str) -> list[str]:
        """As a whole piece of a path, and not as a word of a sentence."""
        in_a_path = re.compile(
            rf"""["'`/*}}]{re.escape(name)}(["'`/]|\s*$|\s*[);|])""", re.MULTILINE
        )
        code = self.base.read_each(filter(is_code, self.files_holding(name) if name else ()))
        return [path for path, content in code if in_a_path.search(decode(content))]


def _checks(script: str, content: bytes) -> bool:
    return is_check(script) or re.search(rb"^\s*assert\b", content, re.MULTILINE) is not None


def _matches(globs: Iterable[str], path: str) -> bool:
    return matcher(*(glob.replace("\\", "/").removeprefix("./") for glob in globs))(path)
