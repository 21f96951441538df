"""Selects and reports the tests of a unittest suite, whichever runner and result class run it."""

from __future__ import annotations

import functools
import os
import re
import sys
import traceback
import unittest
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from council_report import WORKSPACE, Log, Selection, groups_of, take_lines, take_skipped

OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def each_test(suite: Any) -> Iterator[Any]:
    for entry in suite:
        yield from each_test(entry) if isinstance(entry, unittest.TestSuite) else [entry]


def keep_only(tests: Collection[int], suite: Any) -> None:
    """Inner suites stay, since one may set up what its tests share."""
    inner = [entry for entry in suite if isinstance(entry, unittest.TestSuite)]
    for each in inner:
        keep_only(tests, each)
    suites = {id(each) for each in inner}
    suite._tests = [entry for entry in suite if id(entry) in tests or id(entry) in suites]


def file_of(module: str) -> str:
    """Also of a module that could not be imported."""
    stem = module.replace(".", "/")
    places = (os.path.join(f, stem + end) for f in sys.path for end in (".py", "/__init__.py"))
    file = getattr(sys.modules.get(module), "__file__", None)
    file = file or next(filter(os.path.exists, places), None)
    return os.path.relpath(file, WORKSPACE) if file else module


def is_unloaded(test: Any) -> bool:
    return bool(type(test).__module__ == "unittest.loader")


def unloaded_file(part: str, asked: Collection[str]) -> str:
    """Of a dotted name that was asked for, unittest keeps only the part that it could not load.

    Empty where that name is no file. The exit status then says so, as pytest's does.
    """
    ends = ((name, f".{name}.".rfind(f".{part}.")) for name in asked)
    modules = [name[: end + len(part)] for name, end in ends if end >= 0]
    files = (file_of(module) for module in modules)
    return next((f for f in files if f.endswith(".py")), "") if modules else file_of(part)


def id_of(test: Any, asked: Collection[str] = ()) -> str:
    kind = type(test)
    if is_unloaded(test):
        # A package stands for all the tests in its folder.
        return re.sub(r"/__init__\.py$", "", unloaded_file(test._testMethodName, asked))
    if kind.__module__ == "doctest":
        return f"{os.path.relpath(test._dt_test.filename or '.', WORKSPACE)}::{test.id()}"
    if kind is unittest.FunctionTestCase:
        return f"{file_of(getattr(test._testFunc, '__module__', None) or '')}::{test.id()}"
    return f"{file_of(kind.__module__)}::{kind.__qualname__}::{test._testMethodName}"


def dotted_name(test: Any) -> str:
    """Tests keep data of their own under `id`, which unittest itself never calls."""
    own = getattr(type(test), "id", None)
    return str(own(test) if callable(own) else unittest.TestCase.id(test))


def described(detail: Any) -> str:
    is_error = isinstance(detail, tuple)
    return "".join(traceback.format_exception(*detail)) if is_error else str(detail or "")


class Reporter:
    """Follows one run."""

    def __init__(self, folder: str) -> None:
        self.log = Log(folder)
        self.only = Selection(take_lines("COUNCIL_ONLY"), take_skipped())
        self.run_suite = unittest.TestSuite.run
        self.ids: dict[int, str] = {}
        self.dotted: dict[str, str] = {}
        self.tests_by_id: Counter[str] = Counter()
        self.tests_by_dotted_name: Counter[str] = Counter()
        self.last = ""

    def adopt(self, suite: Any, asked: Collection[str]) -> Any:
        """The order stays, since Django's kinds of tests leave the database in different states."""
        around = {group for test in self.only.ids for group in groups_of(test)}
        named = ((test, id_of(test, asked)) for test in each_test(suite))
        kept = [(t, n) for t, n in named if self.only.wants(n) or (is_unloaded(t) and n in around)]
        self.tests_by_id = Counter(name for test, name in kept if not is_unloaded(test))
        self.tests_by_dotted_name = Counter(dotted_name(test) for test, _ in kept)
        self.ids = {id(test): name for test, name in kept}
        keep_only(self.ids, suite)
        self.dotted = {name: dotted_name(test) for test, name in kept}
        # On the class, since a project's runner may put the tests into a suite of its own.
        unittest.TestSuite.run = lambda *given, **named: self.run(*given, **named)  # type: ignore[method-assign]
        return suite

    def run(self, suite: Any, result: Any, debug: bool = False) -> Any:
        unittest.TestSuite.run = self.run_suite  # type: ignore[method-assign]
        result.failfast = False
        for name in (*OUTCOMES, "startTest", "addSubTest"):
            setattr(result, name, functools.partial(self.notice, name, getattr(result, name)))
        result.addUnexpectedSuccess = result.addSuccess
        self.run_suite(suite, result, debug)
        if not result.shouldStop:
            self.log.close()
        return result

    def notice(self, event: str, original: Any, test: Any, *details: Any) -> Any:
        if self.ids.get(id(test)) == "":
            return original(test, *details)
        if event == "startTest":
            self.last = self.ids.get(id(test)) or id_of(test)
            self.log.start(self.last)
        elif event == "addSubTest":
            self.subtest(details[0], "failed" if details[1] else "passed", details[1])
        elif isinstance(test, unittest.case._SubTest):  # type: ignore[attr-defined]
            self.subtest(test, OUTCOMES[event], *details)
        elif not isinstance(test, unittest.TestCase):
            self.fixture(test.id(), "skipped" if event == "addSkip" else "error", *details)
        else:
            is_expected, is_group = event == "addExpectedFailure", is_unloaded(test)
            outcome = "error" if is_group and event == "addError" else OUTCOMES[event]
            detail = "expected to fail" if is_expected else described(*details or [None])
            name = self.ids.get(id(test)) or id_of(test)
            self.log.case(name, outcome, detail, is_group, is_expected)
            if self.tests_by_id[name] > 1:
                self.namesake(name, dotted_name(test), outcome, detail)
        return original(test, *details)

    def namesake(self, name: str, own: str, outcome: str, detail: str) -> None:
        """One of several tests with one id, or a red one would hide that another breaks.

        Those that unittest cannot tell apart are counted by outcome: a patch may reorder them.
        """
        label = own if self.tests_by_dotted_name[own] == 1 else outcome
        self.log.case(name + self.log.subtest(name, label, {}), outcome, detail)

    def subtest(self, subtest: Any, outcome: str, detail: Any) -> None:
        message = None if type(subtest._message) is object else subtest._message
        name = self.log.subtest(self.last, message, subtest.params)
        self.log.case(self.last + name, outcome, described(detail))
        if outcome != "passed":  # unittest then says nothing more of the test itself
            self.log.case(self.last, outcome, described(detail))

    def fixture(self, description: str, outcome: str, detail: Any) -> None:
        """Such as `setUpClass (shop.tests.Cart)`, which stands for every test of that class."""
        found = re.fullmatch(r"setUp\w+ \((.*)\)", description)
        inside = [n for n, d in self.dotted.items() if found and d.startswith(f"{found[1]}.")]
        for name in inside or [self.last or description]:
            self.log.case(name, outcome, described(detail))
