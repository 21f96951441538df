"""The arguments of the one pytest command that stands for all of a task's."""

from collections.abc import Sequence

from orchestrator.toolchains.folders import join, within
from orchestrator.toolchains.python.layout import folder_of_pytest_settings, pytest_settings
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.task import Task

_SELECTING = ("-m", "-k", "--ignore", "--ignore-glob", "--deselect")
_TAKING_A_PATH = (*_SELECTING, "-c", "--rootdir", "--confcutdir")
_RUNS_NO_TEST = {"--version", "-V", "--help", "-h", "--collect-only", "--co", "--fixtures"}


def pytest_arguments(package: PythonPackage, task: Task, tests: Sequence[str]) -> list[str]:
    """`tests` are the package's test files."""
    commands = [words for words in task.pytest_commands if _RUNS_NO_TEST.isdisjoint(words)]
    arguments = _merged(commands, package) if len(commands) > 1 else next(iter(commands), [])
    if task.start:
        return arguments
    paths = _paths(arguments, package)
    names_no_test = paths and not any(within(test, path) for test in tests for path in paths)
    if names_no_test and "python_files" not in pytest_settings(package):
        # It is for doctests or examples, and another program runs the tests.
        return [*arguments, *sorted({f"./{test.partition('/')[0]}" for test in tests})]
    folder = folder_of_pytest_settings(package)
    if not folder or any(within(path, folder) for path in paths) or "--doctest" in str(arguments):
        return arguments
    return [*arguments, f"./{folder}"]


def _merged(commands: Sequence[list[str]], package: PythonPackage) -> list[str]:
    """The first one's options, with nothing that would leave out the tests of another."""
    commands = [words for words in commands if "--pyargs" not in words] or commands
    unselected = [_without_selection(words) for words in commands]
    paths = [_paths(words, package) for words in commands]
    if not all(paths):
        return unselected[paths.index([])]
    named = dict.fromkeys(path for each in paths for path in each)
    outermost = [p for p in named if not any(within(p, other) for other in named if other != p)]
    options = [word for word in unselected[0] if _path_in(word) not in paths[0]]
    return [*options, *(path or "." for path in outermost)]


def _without_selection(words: Sequence[str]) -> list[str]:
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if before not in _SELECTING
        and word.partition("=")[0] not in _SELECTING
        and not word.startswith(("-m", "-k"))
    ]


def _paths(words: Sequence[str], package: PythonPackage) -> list[str]:
    """The files and folders of the package in which the command looks for tests."""
    return [
        _path_in(word)
        for before, word in zip(["", *words], words, strict=False)
        if not word.startswith("-") and before not in _TAKING_A_PATH
        if any(within(path, _path_in(word)) for path in package.folder.paths)
    ]


def _path_in(word: str) -> str:
    return join(word.partition("::")[0])
