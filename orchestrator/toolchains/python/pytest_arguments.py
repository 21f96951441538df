"""The arguments of the pytest commands that run a package's tests."""

from collections.abc import Iterator, Sequence

from orchestrator.toolchains.folders import join, within
from orchestrator.toolchains.python.layout import folder_of_pytest_settings
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.task import Task

_TAKING_A_VALUE = (
    "-m", "-k", "-c", "-p", "-o", "-W",
    "--ignore", "--ignore-glob", "--deselect", "--rootdir", "--confcutdir",
)  # fmt: skip
_RUNS_NO_TEST = {"--version", "-V", "--help", "-h", "--collect-only", "--co", "--fixtures"}


def pytest_arguments(package: PythonPackage, task: Task, tests: Sequence[str]) -> list[list[str]]:
    """A list for each command. `tests` are the package's test files."""
    commands = [words for words in task.pytest_commands if _RUNS_NO_TEST.isdisjoint(words)] or [[]]
    if task.start:
        return commands
    commands = [words for words in commands if not _needs_made_files(words, package)] or commands
    places = [_paths(words, package) for words in commands]
    left = [test for test in tests if all(_passes_over(test, paths) for paths in places)]
    # Then another program runs those, or these commands are only for doctests or examples.
    if left and (task.has_other_runner or left == list(tests)):
        commands.append([])
    return [_with_folder_of_settings(words, package) for words in commands]


def _needs_made_files(words: Sequence[str], package: PythonPackage) -> bool:
    """Whether it looks for tests only where a command that is not run would put them."""
    places = (
        word
        for before, word in _possible_paths(words)
        if "/" in word and not word.startswith("../")
        if not (before.startswith("--") and "=" not in before)
    )
    return any(places) and not _paths(words, package)


def _passes_over(test: str, paths: Sequence[str]) -> bool:
    return bool(paths) and not any(within(test, path) for path in paths)


def _with_folder_of_settings(words: list[str], package: PythonPackage) -> list[str]:
    """pytest finds a pytest.ini in a subfolder only if it is given a path there."""
    folder = folder_of_pytest_settings(package)
    if not folder or any(within(path, folder) for path in _paths(words, package)):
        return words
    return words if "--doctest" in str(words) else [*words, f"./{folder}"]


def _paths(words: Sequence[str], package: PythonPackage) -> list[str]:
    """The files and folders of the package in which the command looks for tests."""
    named = [join(word.partition("::")[0]) for _, word in _possible_paths(words)]
    return [each for each in named if any(within(path, each) for path in package.folder.paths)]


def _possible_paths(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each word that is no option and no known option's value, after the word before it."""
    for before, word in zip(["", *words], words, strict=False):
        if not word.startswith("-") and before not in _TAKING_A_VALUE:
            yield before, word
