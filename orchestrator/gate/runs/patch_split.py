"""Telling a patch's code from its tests, and making trees that mix two sides."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from orchestrator.domain.trees import Change, TreeId
from orchestrator.environments.project_plan import NAMES, Job, ProjectPlan
from orchestrator.gate.verdict.evidence import Edits
from orchestrator.toolchains.base import Layout
from orchestrator.toolchains.folders import TreeFolder, join, matcher, relative, within
from orchestrator.toolchains.manifests import Blend
from orchestrator.toolchains.shell import is_check, run_scripts
from orchestrator.workspace.trees import TreeStore

_TEST_DATA = (
    "testdata/", "test_data/", "test-data/", "__fixtures__/", "/fixtures/", "__snapshots__/",
    "/golden/", "/expected/", "*.snap", "*.golden", "*.ambr", "*.expected", "*.approved.*",
    "/expected*.txt", "/expected*.json", "/expected*.csv", "/test_*.txt", "/test_*.json",
)  # fmt: skip
_WITHOUT_A_TOOLCHAIN = ("tests/", "test/", "/spec/", "/t/", "test[-_.]*", "*[-_.]test.*", "*.bats")

_Function = TypeVar("_Function")


@dataclass(frozen=True, slots=True)
class PatchSplit:
    """One patch, sorted into code and the means of checking it."""

    store: TreeStore
    base: TreeId
    patched: TreeId
    edits: Edits
    whole: frozenset[str]
    """Changed files that are all test or all runner."""
    blends: Mapping[str, Blend]

    def with_tests_of(self, tests: TreeId, code: TreeId) -> TreeId:
        ours, theirs = self.store.view(code), self.store.view(tests)
        blended = {}
        for path, blend in self.blends.items():
            content = ours.read(path)
            if content is None and path not in self.edits.runner:
                continue  # a test module is nothing without its source file
            mixed = _blended(blend, content or b"", theirs.read(path) or b"")
            if mixed != (content or b""):
                blended[path] = mixed
        return self.store.edit(code, take_from=tests, take=self.whole, write=blended)


@dataclass(slots=True)
class _Sorted:
    tests: set[str] = field(default_factory=set)
    added: set[str] = field(default_factory=set)
    runner: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)
    blends: dict[str, Blend] = field(default_factory=dict)
    inline: dict[str, frozenset[str]] = field(default_factory=dict)


def split_patch(
    store: TreeStore,
    base: TreeId,
    patched: TreeId,
    changes: Sequence[Change],
    project_plan: ProjectPlan,
    acceptance: Job | None = None,
) -> PatchSplit:
    before, after = TreeFolder(store.view(base)), TreeFolder(store.view(patched))
    scripts = scripts_of(before, (*project_plan.suites, *project_plan.linters))
    # What an acceptance command starts may just as well be the program under test.
    scripts |= set(filter(is_check, scripts_of(before, [acceptance] if acceptance else [])))
    found = _Sorted()
    for change in changes:
        layouts = list(layouts_for(project_plan, change.path))
        if change.path in scripts:
            found.tests.add(change.path)
            found.runner.add(change.path)
            found.whole.add(change.path)
        elif not _sort_whole(found, change, layouts):
            _sort_mixed(found, change, layouts, before, after)
    edits = Edits(
        frozenset(found.tests),
        frozenset(found.added),
        frozenset(found.runner),
        found.inline,
        any(path in found.added for path in found.blends),
    )
    return PatchSplit(store, base, patched, edits, frozenset(found.whole), found.blends)


def layouts_for(project_plan: ProjectPlan, path: str) -> Iterator[tuple[Layout, str]]:
    """Each layout that has a say about `path`, with the path as that layout sees it."""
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


def scripts_of(tree: TreeFolder, jobs: Iterable[Job]) -> set[str]:
    return {
        join(job.folder, path)
        for job in jobs
        for path in run_scripts(job.command, tree.into(job.folder))
    }


def _sort_whole(found: _Sorted, change: Change, layouts: Sequence[tuple[Layout, str]]) -> bool:
    is_new = change.kind == "added"
    is_test = any(matcher(*layout.tests)(path) for layout, path in layouts)
    is_runner = any(
        matcher(*layout.runner, *(layout.shadows if is_new else ()))(path)
        for layout, path in layouts
    )
    if is_runner:
        found.runner.add(change.path)
    if is_test and not (is_new and is_runner):
        (found.added if is_new else found.tests).add(change.path)
    if is_test or is_runner:
        found.whole.add(change.path)
    return is_test or is_runner


def _sort_mixed(
    found: _Sorted,
    change: Change,
    layouts: Sequence[tuple[Layout, str]],
    before: TreeFolder,
    after: TreeFolder,
) -> None:
    def first(tables: Iterable[tuple[Mapping[str, _Function], str]]) -> _Function | None:
        matches = (f for each, path in tables for name, f in each.items() if matcher(name)(path))
        return next(matches, None)

    path = change.path
    manifest = first((layout.manifests, seen) for layout, seen in layouts)
    separable = first((layout.separable, seen) for layout, seen in layouts)
    inline = first((layout.inseparable, seen) for layout, seen in layouts)
    if not (manifest or separable or inline):
        return
    old, new = before.read(path) or b"", after.read(path) or b""
    if (blend := manifest or separable) and _blended(blend, new, old) != new:
        found.blends[path] = blend
        kind = found.runner if manifest else found.added if change.kind == "added" else found.tests
        kind.add(path)
    if inline:
        now = inline(path, new)
        if edited := {name for name, text in inline(path, old).items() if now.get(name) != text}:
            found.inline[path] = frozenset(edited)


def _blended(blend: Blend, code: bytes, tests: bytes) -> bytes:
    try:
        return blend(code, tests)
    except (ValueError, RecursionError):  # the run will show what is wrong with it
        return code
