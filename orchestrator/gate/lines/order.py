"""Which tests run first: with coverage, and with a statement undone. Pure."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from orchestrator.environments.plans.project_plan import Job
from orchestrator.gate.lines.known_tests import KnownTests
from orchestrator.toolchains.coverage.catalogue import tool_for
from orchestrator.toolchains.rust.ids import is_doctest

_SHORT_SUITE = 1 / 6
"""Of the budget. A longer suite starts with its likeliest tests."""
_FEW_TESTS, _FEW_SECONDS = 10, 0.5


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """One run with coverage."""

    job: Job
    tests: frozenset[str]
    is_whole: bool


def plan_steps(
    jobs: Sequence[Job], known: KnownTests, paths: Iterable[str], budget_s: float
) -> list[Step]:
    """`paths` are the changed source files."""
    words, likely = _words(paths), known.own | known.fixed
    early, whole = [], []
    for job in jobs:
        tests = known.passing.get(job.name, frozenset())
        quick = frozenset(test for test in tests if not is_doctest(test))
        if not is_short(job, known, budget_s):
            first = tests & likely
            choices = first, frozenset(t for t in quick - first if _is_near(t, words))
        else:  # a suite may find the caller's files only when it is told of them
            choices = tests & known.checked, quick
        early += [Step(job, each, is_whole=False) for each in choices if each and each != tests]
        whole += [Step(job, tests, is_whole=True)] if tests else []
    return [*early, *whole]


def is_short(job: Job, known: KnownTests, budget_s: float) -> bool:
    return known.seconds.get(job.name, 0) <= budget_s * _SHORT_SUITE


def by_likelihood(
    tests: Iterable[str], path: str, known: KnownTests, noticing: Collection[str]
) -> list[str]:
    """Of failing for a statement in `path`. `noticing` have failed for another statement."""
    words, tool = _words([path]), tool_for(path)

    def rank(test: str) -> tuple[int, ...]:
        signs = test in known.fixed, test in known.own, test in noticing, _is_near(test, words)
        depth = tool.started_with(test).count("/") if tool else 0
        return is_doctest(test), *(not sign for sign in signs), depth

    return sorted(sorted(tests), key=rank)


def by_program(
    tests: Collection[str], paths: Sequence[str], known: KnownTests
) -> list[tuple[frozenset[str], bool]]:
    """The tests of each test program, with whether it is the likeliest for one of `paths`."""
    tool = tool_for(paths[0])
    if tool is None or not (quick := [test for test in tests if not is_doctest(test)]):
        return []
    orders = [by_likelihood(quick, path, known, ()) for path in dict.fromkeys(paths)]
    likely = [tool.started_with(order[0]) for order in orders]
    programs: dict[str, set[str]] = {program: set() for program in likely}
    for test in orders[0]:
        programs.setdefault(tool.started_with(test), set()).add(test)
    return [(frozenset(own), program in likely) for program, own in programs.items()]


def first_few(ordered: Sequence[str], path: str, tests_per_second: float) -> Sequence[str]:
    """The likeliest test, and those that add little to the time that it takes."""
    tool = tool_for(path)
    if tool and ordered:
        start = tool.started_with(ordered[0]), is_doctest(ordered[0])
        ordered = [each for each in ordered if (tool.started_with(each), is_doctest(each)) == start]
        if tool.runs_whole_files:
            return ordered
    return ordered[: max(_FEW_TESTS, int(tests_per_second * _FEW_SECONDS))]


def _words(paths: Iterable[str]) -> set[str]:
    """What the ids of a file's tests usually hold: its name, or for Go its package's."""
    words = set()
    for file in map(PurePosixPath, paths):
        if file.suffix == ".go" or file.stem in ("__init__", "mod"):
            words.add(file.parent.name)
        else:
            words.add(file.parent.name or file.stem if file.stem == "index" else file.stem)
    return {word.strip("_").lower() for word in words} - {""}


def _is_near(test: str, words: Collection[str]) -> bool:
    place = test.lower().rpartition("::")[0] or test.lower()
    return any(word in place for word in words)
