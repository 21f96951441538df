"""The parts of a test's id, and the tests that a person means by what they type. Pure."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase


def function_of(test: str) -> str:
    """Its id without parameters."""
    file, separator, name = test.partition("::")
    return file + separator + name.partition("[")[0] if name.endswith("]") else test


def is_in(test: str, group: str) -> bool:
    return test.startswith((f"{group}::", f"{group}/"))


def matching(given: str, tests: Iterable[str]) -> list[str]:
    """The tests that a person means by a full id, a file, a class, a function or a dotted name."""
    given = given.strip().removeprefix("./")
    name, bracket, parameters = given.partition("[")
    exact, loose = [], []
    pattern = _dotted(name)
    for test in tests:
        if test == given or is_in(test, given.rstrip("/")) or function_of(test) == given:
            exact.append(test)
        elif test.endswith(bracket + parameters) and pattern in _dotted(function_of(test)):
            loose.append(test)
    return exact or loose


def permitted_by(given: str, tests: Iterable[str]) -> list[str]:
    """Like `matching`, but a glob may stand for ids or for names."""
    if "*" not in given:
        return matching(given, tests)
    glob = given.strip().removeprefix("./")
    return [t for t in tests if fnmatchcase(t, glob) or fnmatchcase(name_of(t), glob)]


def name_of(test: str) -> str:
    """Without its file, its class and its parameters."""
    return function_of(test).rpartition("::")[2]


def pieces_of(test: str) -> list[str]:
    """Its file or package, the classes or suites around it, and its name."""
    return re.split(r"::| > ", test)


def _dotted(test: str) -> str:
    return "." + re.sub(r"(\.py)?(::|#|/|\\|$)", ".", test).strip(".") + "."
