"""Adding to a task what the project's CI installs, and its test command if that is plain."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.toolchains.base import CiHints
from orchestrator.toolchains.folders import join, within
from orchestrator.toolchains.python.layout import TEST_FILES, pytest_settings
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.task import Task, split_commands, sync_options

_NOT_FOR_TESTS = re.compile(r"doc|lint|typ|mypy|style|format|release|bench|gpu|cuda|torch")
_CHOOSES = ("-m", "-k", "--ignore", "--ignore-glob", "--deselect", "-o")
_TAKES_VALUE = (*_CHOOSES, "-c", "-p", "--ds", "--dc", "--import-mode", "--asyncio-mode")
_SWITCHES = ("--doctest-modules", "--no-migrations", "--nomigrations")
_ONLY_SETS_UP = ("--ds", "--dc", "--asyncio-mode", "--import-mode")
"""Not `--no-migrations`: a command that was missed may be what checks the migrations."""


def with_ci(task: Task, ci: CiHints, package: PythonPackage) -> Task:
    synced = [line for words in task.commands for line in sync_options(shlex.join(words))]

    def named(option: str) -> list[str]:
        given = (*ci.requirements, *synced)
        return [line.removeprefix(option) for line in given if line.startswith(option)]

    extras = named("--extra ")
    extras += [name for name in package.extras if "*" in extras and not _NOT_FOR_TESTS.search(name)]
    groups = [*named("--group "), *(package.groups if "*" in named("--group ") else ())]
    lines = [line for line in ci.requirements if not line.startswith("--")]
    commands = split_commands(ci.test_command or "")[:1] if not task.runs_tests else []
    commands = [words for words in commands if _may_start_in(ci.test_folder, words, package)]
    return replace(
        task,
        start=ci.test_folder if commands else "",
        deps=(*task.deps, *(line for line in lines if not _is_for_other_work(line))),
        extras=(*task.extras, *extras),
        groups=(*task.groups, *(g for g in groups if not _NOT_FOR_TESTS.search(g))),
        commands=(*task.commands, *(_usable(words, ci, package) for words in commands)),
    )


def _may_start_in(folder: str, words: Sequence[str], package: PythonPackage) -> bool:
    """Whether a command that starts in this subfolder is known to find every test."""
    if not folder:
        return True
    tests = package.folder.find(*TEST_FILES)
    if not tests or not all(within(path, folder) for path in tests):
        return False
    if {"pytest", "py.test"}.isdisjoint(words):
        return any(join(folder, word) == package.manage_script for word in words)
    return not re.search(r"doctest|'\.\.", f"{words} {pytest_settings(package)}")


def _is_for_other_work(line: str) -> bool:
    return line.startswith("-r ") and bool(_NOT_FOR_TESTS.search(line))


def _usable(words: Sequence[str], ci: CiHints, package: PythonPackage) -> list[str]:
    if start := next((at + 1 for at, w in enumerate(words) if w in ("pytest", "py.test")), None):
        return ["pytest", *_pytest_arguments(words[start:], ci, package)]
    start = next((at + 1 for at, word in enumerate(words) if word == "test"), None)
    has_hooks = not ci.is_read_in_full and package.folder.find("conftest.py")
    if start and (ci.is_only_command or not (pytest_settings(package) or has_hooks)):
        text = " ".join(words[start:])
        settings = re.findall(r"--settings[= ](\w[\w.-]*)", text)
        # An absolute path is one of the CI's own container.
        is_plain = ci.is_only_command and not re.search(" [-/]", f" {text}")
        labels = [*words[start:]] if is_plain else []
        return [*words[:start], *labels, *(f"--settings={name}" for name in settings)]
    return []


def _pytest_arguments(words: Sequence[str], ci: CiHints, package: PythonPackage) -> Iterator[str]:
    """Without the options of plugins, which may not be installed.

    Where other commands run more tests, nothing that would leave those out is taken either.
    """
    hooks, folder = package.folder.all_text("conftest.py"), package.folder
    for before, word, after in zip(["", *words], words, [*words[1:], "-"], strict=False):
        option, equals, _ = word.partition("=")
        own = (
            re.search(rf"""["']{re.escape(option)}["'][^)]*""", hooks) if word[:1] == "-" else None
        )
        if not word.startswith("-"):
            is_path = any(within(path, join(word)) for path in folder.paths)
            is_value = before in (*_TAKES_VALUE, "--cov", "--cov-config", "--rootdir")
            yield from [word] if is_path and ci.is_only_command and not is_value else []
        elif not ci.is_read_in_full and option not in _ONLY_SETS_UP:
            continue
        elif (own or option in (*_TAKES_VALUE, *_SWITCHES)) and (
            ci.is_only_command or option not in _CHOOSES
        ):
            has_value = option in _TAKES_VALUE or (own and "store_" not in own[0])
            yield from [word, after] if has_value and not equals and after[:1] != "-" else [word]
