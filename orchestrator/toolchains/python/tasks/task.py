"""What a task runner installs, sets and runs for the tests."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.folders import join

ROOT = "\x01"
"""Stands for the package's folder: a relative path in a command, an absolute one in a variable."""
TEST_NAMES = (
    "test", "tests", "testing", "pytest", "unit", "unittest", "unittests", "unit-tests",
    "test-core",
)  # fmt: skip

_DROPPED = re.compile(
    r"--(cov|junit|basetemp|numprocesses|dist|no-cov)|-n(\d|auto|logical|$)"
    r"|--(lf|lfnf|last-failed[\w-]*|sw|sw-skip|stepwise[\w-]*)(=|$)"  # they depend on the last run
)
_TAKES_VALUE = re.compile(
    r"--(cov(?!-(append|branch|reset))[\w-]*|junit[\w-]*|basetemp|dist|numprocesses)|-n"
    r"|--lfnf|--last-failed-no-failures"
)
_OTHER_RUNNERS = ("unittest", "testtools.run", "stestr", "trial", "nosetests", "nose2")
_RUNNER = re.compile(
    rf"(\S*/)?(py\.?test|{'|'.join(_OTHER_RUNNERS)}|nose\w*|run_?tests?(\.py)?|test)"
)
_DJANGO = re.compile(r"(\S*/)?(manage\.py|django-admin(\.py)?|django)")
_VARIABLE = re.compile(r"(?!COVERAGE|PIP_|UV_|(PYTHON)?PATH$|PYTEST_PLUGINS)[A-Za-z_]\w*", re.ASCII)
_PIP_SWITCH = re.compile(
    r"-[UIqv]+|-[rce].+|--(strict|upgrade|pre|quiet|verbose|user|system|(force-)?reinstall|ignore-installed"
    r"|prefer-binary|use-pep517|disable-pip-version-check|break-system-packages"
    r"|no-(clean|deps|cache|cache-dir|compile|input|color|build-isolation|warn-[\w-]+))"
)
_OTHER_SOURCE = re.compile(r"-[Uqv]*[if]|--.*(index|links)|@")
_SYNCS = re.compile(r"(?:uv sync|poetry (?:install|sync)|pdm (?:install|sync))\b")
# After these, `pytest` is a package, a group, an environment or another program's script.
_NAMES_A_VALUE = re.compile(r"--(with|from|spec|(only-)?group|extra|pyrun|session)|-[eEG]")
_INSTALLERS = ("pip", "pip3", "uv", "pdm", "poetry")


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """One environment or script. Text that still holds a `{` has a value that is not known."""

    deps: Sequence[str] = ()
    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    commands: Sequence[Sequence[str]] = ()
    shell_lines: Sequence[str] = ()
    """The same commands, as a shell would run them. Each line has a shell of its own."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    changes_folder: bool = False
    start: str = ""
    """The folder of the package in which the project's CI starts pytest."""

    @property
    def runs_tests(self) -> bool:
        return any(map(_runs_tests, self.commands))

    @property
    def lines_up_to_tests(self) -> list[str]:
        """They start in the package's folder. The last one holds the first command that tests."""
        found = (at for at, line in enumerate(self.shell_lines) if _line_runs_tests(line))
        last = None if self.changes_folder else next(found, None)
        lines = () if last is None else self.shell_lines[: last + 1]
        # After a `cd`, a relative path would no longer start in the package's folder.
        plain = (line for line in lines if not (ROOT in line and "cd " in line))
        return [re.sub(rf"(?<= ){ROOT}/", "", line).replace(ROOT, ".") for line in plain]

    @property
    def runs_pytest(self) -> bool:
        return any(True for _ in self._after("pytest", "py.test"))

    @property
    def has_other_runner(self) -> bool:
        """One whose tests pytest can run too."""
        return any(True for _ in self._after(*_OTHER_RUNNERS))

    @property
    def requirements(self) -> list[str]:
        """Also those that its commands install."""
        installs = (words for words in self.commands if {*words[:3]} & {*_INSTALLERS})
        lines = [*self.deps, *(line for words in installs for line in _installed(words))]
        return [_relative(line) for line in lines if "{" not in line]

    @property
    def pytest_commands(self) -> list[list[str]]:
        """The arguments of each, without coverage, reports, retries and parallelism."""
        commands = () if self.changes_folder else self._after("pytest", "py.test")
        return [_essential([_relative(word) for word in words]) for words in commands]

    @property
    def django_commands(self) -> list[list[str]]:
        """What follows `python` in each command that starts Django's own runner."""
        found = []
        for words in () if self.changes_folder else self.commands:
            for at, word in enumerate(words):
                if _DJANGO.fullmatch(word) and [*words[at + 1 : at + 2]] == ["test"]:
                    start = [word] if word.endswith("manage.py") else ["-m", "django"]
                    found.append(_essential([_relative(w) for w in (*start, *words[at + 1 :])]))
        return found

    @property
    def import_paths(self) -> list[str]:
        """The folders of the package that its PYTHONPATH names."""
        entries = map(_relative, str(self.variables.get("PYTHONPATH", "")).split(":"))
        return [join(each) for each in entries if re.fullmatch(r"[\w.][\w./-]*", each)]

    def env(self, root: str) -> dict[str, str]:
        return {
            name: value.replace(ROOT, join(WORKSPACE, root))
            for name, value in self.variables.items()
            if _VARIABLE.fullmatch(name)
            and isinstance(value, str)
            and not re.search(r"\{(?![\"'}])|\0", value)
        }

    def _after(self, *programs: str) -> Iterator[list[str]]:
        for words in self.commands:
            starts = [
                at
                for at, (before, word) in enumerate(zip(["", *words], words, strict=False))
                if word.rpartition("/")[2] in programs and not _NAMES_A_VALUE.fullmatch(before)
            ]
            if starts and "install" not in words:
                yield [*words[starts[0] + 1 :]]


def _runs_tests(words: Sequence[str]) -> bool:
    is_django = any(map(_DJANGO.fullmatch, words))
    candidates = (word for word in words if word != "test" or is_django)
    return "install" not in words and any(map(_RUNNER.fullmatch, candidates))


def _line_runs_tests(text: str) -> bool:
    return any(_runs_tests(words) for line in text.splitlines() for words in split_commands(line))


def split_commands(line: str) -> list[list[str]]:
    """The words of each command in a line for the shell."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|<>")
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if re.fullmatch(r"[;&|<>]+", word):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        return []
    return [words for words in commands if words]


def pip_requirements(arguments: Sequence[str]) -> list[str]:
    """What `pip install` is asked for. Its other options are left out, and so are their values."""
    lines = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        if before in ("-r", "--requirement", "-c", "--constraint"):
            lines.append(f"{before} {word}")
        elif re.fullmatch(r"-[Uqv]*e|--editable", before):  # a bare name is a folder
            lines.append(f"./{word}" if re.fullmatch(r"\w[^:]*", word) else word)
        elif re.match(r"-[rc]\S", word) or (word[:1] != "-" and not may_take_a_value(before)):
            lines.append(word)
    return lines


def may_take_a_value(word: str) -> bool:
    """Of `pip install`. So does an unknown option, since a value must never be installed."""
    return word.startswith("-") and "=" not in word and not _PIP_SWITCH.fullmatch(word)


def sync_options(command: str) -> Iterator[str]:
    """What `uv sync` or the like is asked for, as `--extra NAME` or `--group NAME`. `*` is all."""
    if not _SYNCS.match(command):
        return
    yield from ["--extra *"] * ("--all-extras" in command)
    yield from ["--group *"] * ("--all-groups" in command)
    kinds = {"--extra": "--extras?|-E", "--group": "--group|--with|-G"}
    for kind, spellings in kinds.items():
        for names in re.findall(rf"""(?:{spellings})[ =]("[^"]*"|'[^']*'|\S+)""", command):
            yield from (f"{kind} {name}" for name in re.findall(r"[\w.-]+", names))


def _installed(words: Sequence[str]) -> list[str]:
    """With another index, the same name may mean another package."""
    if "install" not in words or any(map(_OTHER_SOURCE.match, words)):
        return []
    at = [*words].index("install")
    return pip_requirements(words[at + 1 :]) if at and words[at - 1].startswith("pip") else []


def _relative(text: str) -> str:
    text = re.sub(rf"^((?:-e\s*)?){ROOT}/", r"\1./", text)
    return text.replace(f"{ROOT}/", "").replace(ROOT, ".")


def _essential(words: list[str]) -> list[str]:
    kept: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        is_value = _TAKES_VALUE.fullmatch(before) and not word.startswith("-")
        is_unknown = bool(re.search(r"[{$]", word))
        if is_unknown and kept and kept[-1] == before and re.fullmatch(r"-[\w-]+", before):
            if not word.startswith("-"):
                kept.pop()  # the option that the unknown value belonged to
        elif not (is_value or is_unknown or _DROPPED.match(word)):
            kept.append(word.removeprefix("./") or ".")
    return kept
