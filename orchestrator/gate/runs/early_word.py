"""Telling of a broken test long before a long suite has ended. No verdict depends on it."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from orchestrator.domain.errors import CouncilError
from orchestrator.domain.events import Notify
from orchestrator.domain.test_results import Case, Outcome
from orchestrator.domain.trees import Change, TreeView
from orchestrator.gate.runs.terms import Selection
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner
from orchestrator.gate.verdict.evidence import Run
from orchestrator.gate.verdict.findings import names
from orchestrator.gate.verdict.ids import name_of
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.folders import decode
from orchestrator.toolchains.source_files import is_code

_DEFINITION = re.compile(r"\s*(?:(?:export|default|async) )*(?:def|class|function\*?) (\w+)")
_WORD = re.compile(r"\w+")
_LARGEST_SHARE = 0.1
_MOST_TESTS = 300
_MOST_CHANGED_FILES = 20
_MOST_TEST_FILES = 20
_SHORTEST_NAME = 3


async def tell_early(
    runner: TestRunner, spec: RunSpec, baseline: Run, changes: Sequence[Change], notify: Notify
) -> None:
    """Runs the tests nearest to the change in a container of their own.

    The whole run keeps its usual order, on which tests may depend.
    """
    with suppress(CouncilError, OSError):  # the whole run meets the same error, and reports it
        only = await off_loop(_selection, runner, spec, baseline, changes)
        if not any(only.values()):
            return
        run = await runner.run(replace(spec, only=only, linters=()))
        tests = (test for chosen in only.values() for test in chosen)
        if red := [test for test in tests if (case := run.find(test)) and case.outcome.red]:
            notify(f"Failing with the patch, not yet confirmed: {names(red)}")


def _selection(
    runner: TestRunner, spec: RunSpec, baseline: Run, changes: Sequence[Change]
) -> Selection:
    store, before, after = runner.store, *map(runner.store.view, (runner.base, spec.tree))
    paths = [change.path for change in changes if is_code(change.path)][:_MOST_CHANGED_FILES]
    changed = {
        name for path in paths for name in changed_names(_text(before, path), _text(after, path))
    }
    naming = store.files_holding(spec.tree, *changed) if changed else []
    selection = {}
    for job in spec.suites:
        # A second container would only compile the same again.
        suite = job.suite
        if suite and suite.reader and suite.reader.selects_files and not job.compiles:
            cases = baseline.reports[job.name].cases.values()
            steady = [c for c in cases if c.outcome is Outcome.PASSED and not c.exit_only]
            steady = [case for case in steady if case.id not in baseline.inconsistent]
            files = sorted({case.file for case in steady if case.file}.intersection(naming))
            texts = {file: _text(after, file) for file in files[:_MOST_TEST_FILES]}
            selection[job.name] = nearest_tests(steady, changed, paths, texts)
    return selection


def changed_names(old: str, new: str) -> set[str]:
    """Of the functions and classes that hold a changed line."""
    sides = old.splitlines(), new.splitlines()
    changed = set(sides[0]) ^ set(sides[1])
    return {
        name
        for lines in sides
        for line, around in _with_definitions(lines)
        if line in changed
        for name in around
        if len(name.strip("_")) >= _SHORTEST_NAME and not name.endswith("__")
    }


def nearest_tests(
    cases: Sequence[Case], changed: Collection[str], paths: Iterable[str], texts: Mapping[str, str]
) -> list[str]:
    """A small share of `cases`: those that use a changed name, bear one, or bear a file's name.

    `texts` holds test files by their paths.
    """
    users = {
        (file, around[-1])
        for file, text in texts.items()
        for line, around in _with_definitions(text.splitlines())
        if around and any(word in changed for word in _WORD.findall(line))
    }
    plain_names = [_plain(name) for name in changed]
    stems = {_plain(PurePosixPath(path).stem) for path in paths} - {""}
    near_files = {
        file
        for file in {case.file for case in cases}
        if file and any(stem in _plain(PurePosixPath(file).stem) for stem in stems)
    }
    ranked = []
    for case in cases:
        title = _plain(case.id.partition("::")[2].partition("[")[0])
        uses = (case.file, name_of(case.id)) in users
        bears = any(name in title for name in plain_names)
        if nearness := 4 * bears + 2 * uses + (case.file in near_files):
            ranked.append((nearness, case.id))
    ranked.sort(key=lambda each: -each[0])
    room = min(_MOST_TESTS, max(1, round(len(cases) * _LARGEST_SHARE)))
    # Where some tests name the change, the rest of their files would only delay the word.
    least = 2 if ranked and ranked[0][0] > 1 else 1
    return [test for nearness, test in ranked[:room] if nearness >= least]


def _with_definitions(lines: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Each line that is not blank, with the names around it as its indentation shows them."""
    around: list[tuple[int, str]] = []
    for line in filter(str.strip, lines):
        depth = len(line) - len(line.lstrip())
        if not line.lstrip().startswith((")", "#", "//")):
            around = [each for each in around if each[0] < depth]
        if definition := _DEFINITION.match(line):
            around.append((depth, definition[1]))
        yield line, [name for _, name in around]


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _text(tree: TreeView, path: str) -> str:
    return decode(tree.read(path))
