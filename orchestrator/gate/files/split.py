"""Telling a patch's code from its tests, and making trees that mix two sides."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from orchestrator.domain.trees import Change, TreeId
from orchestrator.environments.plans.project_plan import Job
from orchestrator.gate.files.kinds import FileKinds, holds_tests
from orchestrator.gate.verdict.evidence import Edits
from orchestrator.toolchains.base import Layout
from orchestrator.toolchains.folders import TreeFolder, matcher
from orchestrator.toolchains.manifests import Blend
from orchestrator.workspace.trees import TreeStore

_Function = TypeVar("_Function")
_ABOUT_COVERAGE = re.compile(r"cov|nyc|c8|fail.under|threshold|omit", re.IGNORECASE)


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
        mixes = {}
        for path, blend in self.blends.items():
            content = ours.read(path)
            if content is None and path not in self.edits.runner:
                continue  # a test module is nothing without its source file
            mixed = blended(blend, content or b"", theirs.read(path) or b"")
            if mixed != (content or b""):
                mixes[path] = mixed
        return self.store.edit(code, take_from=tests, take=self.whole, write=mixes)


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
    kinds: FileKinds,
    patched: TreeId,
    changes: Sequence[Change],
    acceptance: Job | None = None,
    is_permitted: Callable[[str], bool] = lambda _: False,
) -> PatchSplit:
    """`is_permitted` says which files `mayChangeTests` names."""
    project_plan, after = kinds.project_plan, TreeFolder(store.view(patched))
    scripts = kinds.scripts_of((*project_plan.suites, *project_plan.linters))
    given = [*project_plan.suites, *filter(None, [acceptance])]
    scripts |= kinds.checks_named_by(given, {change.path for change in changes})
    added = {change.path for change in changes if change.kind == "added"}
    new_checks = kinds.new_checks_of(acceptance, after, added) if acceptance else set()
    found = _Sorted()
    for change in changes:
        if change.path in new_checks:
            found.added.add(change.path)
            found.whole.add(change.path)
        elif change.path in scripts:
            found.tests.add(change.path)
            found.runner.add(change.path)
            found.whole.add(change.path)
        elif not _sort_whole(found, change, kinds) and not kinds.is_declared_source(change.path):
            _sort_mixed(found, change, kinds, after)
    edits = Edits(
        tests=frozenset(found.tests),
        added=frozenset(found.added),
        runner=frozenset(found.runner),
        permitted=frozenset(filter(is_permitted, {*found.tests, *found.runner, *found.inline})),
        inline=found.inline,
        changes_coverage=any(
            _ABOUT_COVERAGE.search(text)
            for path in found.runner
            for text in (path, kinds.base.text(path), after.text(path))
        ),
        adds_helpers=any(
            not holds_tests(path, after.read(path) or b"") and after.read(path)
            for path in found.added
        ),
        new_sources_hold_tests=any(path in found.added for path in found.blends),
    )
    base = kinds.base.tree.id
    return PatchSplit(store, base, patched, edits, frozenset(found.whole), found.blends)


def _sort_whole(found: _Sorted, change: Change, kinds: FileKinds) -> bool:
    is_new = change.kind == "added"
    is_runner = kinds.is_runner(change.path, is_new=is_new)
    is_test = kinds.is_test(change.path) or (not is_runner and kinds.is_test_data(change.path))
    if is_runner:
        found.runner.add(change.path)
    if is_test and not (is_new and is_runner):
        (found.added if is_new else found.tests).add(change.path)
    if is_test or is_runner:
        found.whole.add(change.path)
    return is_test or is_runner


def _sort_mixed(found: _Sorted, change: Change, kinds: FileKinds, after: TreeFolder) -> None:
    path = change.path
    manifest = _first(kinds, path, lambda layout: layout.manifests)
    separable = _first(kinds, path, lambda layout: layout.separable)
    inline = _first(kinds, path, lambda layout: layout.inseparable)
    if not (manifest or separable or inline):
        return
    old, new = kinds.base.read(path) or b"", after.read(path) or b""
    if (blend := manifest or separable) and blended(blend, new, old) != new:
        found.blends[path] = blend
        kind = found.runner if manifest else found.added if change.kind == "added" else found.tests
        kind.add(path)
    if inline:
        now = inline(path, new)
        if edited := {name for name, text in inline(path, old).items() if now.get(name) != text}:
            found.inline[path] = frozenset(edited)


def separator_of(kinds: FileKinds, path: str) -> Blend | None:
    """For a source file that also holds tests: what swaps those for another file's."""
    return _first(kinds, path, lambda layout: layout.separable)


def _first(
    kinds: FileKinds, path: str, table: Callable[[Layout], Mapping[str, _Function]]
) -> _Function | None:
    for layout, seen in kinds.layouts(path):
        for pattern, function in table(layout).items():
            if matcher(pattern)(seen):
                return function
    return None


def blended(blend: Blend, code: bytes, tests: bytes) -> bytes:
    try:
        return blend(code, tests)
    except (ValueError, RecursionError):  # the run will show what is wrong with it
        return code
