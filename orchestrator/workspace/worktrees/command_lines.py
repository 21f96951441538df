"""Telling from an expert's command line whether it only runs tests or builds. Pure.

What is not recognised here is taken to write the expert's work, so a gap loses nothing.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from orchestrator.domain.tools import WORKSPACE

_OPERATOR_CHARACTERS = "();<>|&\n"
_OPERATOR = re.compile(r"&>>?|>&|<&|>>|>\||<<<|&&|\|\||\|&|[<>]\(|.", re.S)
_REDIRECTS = ("&>", "&>>", ">&", ">>", ">|", ">", "<", "<&", "<<<")
_HERE_DOCUMENT = re.compile(
    r"""(?<!<)<<-?[ \t]*(?P<quote>["']?)(?P<end>\w+)(?P=quote)"""
    r"(?P<rest>[^\n]*)\n(?P<body>.*?)^[ \t]*(?P=end)$",
    re.S | re.M,
)
_SUBSTITUTION = re.compile(r"\$\((?!pwd\))|`")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\w+|\{[^}]*\}")

_WRAPPERS = re.compile(
    r"((env|export|time|exec|npx( --no-install| -y)?|timeout \d+\w?|bundle exec|pnpm exec"
    r"|(uv|poetry|pdm|pipenv) run"
    r"|(PATH|PYTHON[A-Z]+|CI|TZ|LANG|LC_ALL|(NO|FORCE)_COLOR|NODE_(ENV|OPTIONS|PATH)|RAILS_ENV"
    r"|RUST_(BACKTRACE|LOG)|MIX_ENV|DJANGO_SETTINGS_MODULE|GOFLAGS|CGO_ENABLED)=\S*) )*"
)
_READS = re.compile(
    r"(cd|pushd|popd|pwd|set|ls|cat|head|tail|grep|rg|wc|cut|tr|diff|echo|printf|sleep|true|exit"
    r"|git (status|diff|log|show)) "
)
_WRITES_OPERANDS = re.compile(r"(sed|perl -p?i\S*|cp|mv|ln|tee|touch|mkdir|chmod) ")
_PYTHON = r"(python[\d.]*( -[BuI]| -[WX] \S+)*|coverage run)"
_TEST_RUNNERS = re.compile(
    rf"(({_PYTHON} -m )?(pytest|py\.test|unittest|nose2)|({_PYTHON} )?manage\.py test"
    r"|jest|vitest|mocha|ava|tap|jasmine|node --test|rspec|phpunit|pest|ctest|rails test"
    r"|(go|cargo|dotnet|mix|swift|deno|bun|dart) test|cargo nextest run) "
)
_COMPILERS = re.compile(
    r"((cargo|go|dotnet|swift) (build|check|clippy|vet)|mix compile|cmake --build|tsc|javac) "
)
# These run whatever their arguments name, so every target must be a known one.
_TASK_RUNNERS = re.compile(r"((npm|pnpm|yarn|bun|composer)( run)?|make|rake|mvnw?|gradlew?) ")
_TEST_TARGETS = frozenset({"test", "tests", "t", "spec", "test:unit"})
_BUILD_TARGETS = frozenset({"all", "build", "check", "clean", "compile", "package", "verify"})
# Any other option may ask for snapshots or expected output to be written.
_PLAIN_OPTION = re.compile(
    r"--|-[qvxsl]+|-r[fEsxXpPaA]+|-[a-tv-zA-Z]\d*|-(run|count|race|short|cover|timeout|Dtest)(=.*)?"
    r"|--(no-[\w-]+|quiet|verbose|silent|tb|maxfail|exitfirst|bail|lf|ff|last-failed|capture"
    r"|durations|disable-warnings|colou?r|ignore|deselect|cov|cov-report|coverage|reporter|ci|run"
    r"|runInBand|testNamePattern|grep|filter|timeout|offline|locked|workspace|all|all-targets"
    r"|all-features|features|package|lib|test|tests|doc|release|nocapture|exact|noEmit)(=.*)?"
)


class Step(Enum):
    """What one command of a line does."""

    TESTS = auto()
    TEST_SCRIPT = auto()
    """A script of the project's, which may generate files before it tests."""
    BUILDS = auto()
    READS = auto()
    WRITES_OPERANDS = auto()
    REMOVES_OPERANDS = auto()
    UNKNOWN = auto()


@dataclass(slots=True, kw_only=True)
class CommandLine:
    """What the commands of one line do."""

    steps: list[Step] = field(default_factory=list)
    written: set[str] = field(default_factory=set)
    """Globs for the names of the files and folders that it writes on purpose."""
    removed: set[str] = field(default_factory=set)
    """The same for those that it removes."""
    leaves_a_process: bool = False

    @property
    def runs_tests_or_builds(self) -> bool:
        return not {Step.TESTS, Step.TEST_SCRIPT, Step.BUILDS}.isdisjoint(self.steps)

    @property
    def ends_with_tests(self) -> bool:
        last = next((step for step in reversed(self.steps) if step is not Step.READS), None)
        return last in (Step.TESTS, Step.TEST_SCRIPT)


def read_command_line(line: str, test_commands: Sequence[str] = ()) -> CommandLine:
    """`test_commands` are the project's own, which need not start a known runner."""
    found = CommandLine()
    runners = [
        _without_wrappers(commands[-1])
        for own in test_commands
        if (commands := _split(own, CommandLine()))
    ]
    for words in _split(line, found):
        command = _without_wrappers(words)
        step = _step(command, runners)
        found.steps.append(step)
        if step is Step.WRITES_OPERANDS:
            found.written |= _globs(words[1:])
        elif step is Step.REMOVES_OPERANDS:
            found.removed |= _globs(words[1:])
    return found


def _split(line: str, found: CommandLine) -> list[list[str]]:
    """The words of each command. What lies between the commands is noted in `found`."""
    expanded = [each["body"] for each in _HERE_DOCUMENT.finditer(line) if not each["quote"]]
    line = _HERE_DOCUMENT.sub(r"\g<rest>", line).replace("\\\n", "")
    line = re.sub(r"(?<=\s)\d(?=>)|^[ \t]*#.*", "", line, flags=re.M)
    if any(map(_SUBSTITUTION.search, (line, *expanded))):
        found.steps.append(Step.UNKNOWN)
    lexer = shlex.shlex(line, posix=True, punctuation_chars=_OPERATOR_CHARACTERS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        found.steps.append(Step.UNKNOWN)
        found.leaves_a_process = bool(re.search(r"(?<![&>|])&(?![&>])", line))
        return []
    commands: list[list[str]] = [[]]
    redirect = None
    for token in tokens:
        if token and not token.strip(_OPERATOR_CHARACTERS):
            for operator in _OPERATOR.findall(token):
                found.leaves_a_process |= operator == "&"
                redirect = operator if operator in _REDIRECTS else None
                if not redirect:
                    commands.append([])
        elif redirect:
            found.written |= _globs([token]) if ">" in redirect else set()
            redirect = None
        else:
            commands[-1].append(token)
    return list(filter(None, commands))


def _without_wrappers(words: Sequence[str]) -> str:
    """The program's name and its arguments, each followed by a space."""
    text = "".join(f"{word} " for word in words)
    program, space, arguments = _WRAPPERS.sub("", text, count=1).partition(" ")
    return (program if "=" in program else posixpath.basename(program)) + space + arguments


def _step(command: str, runners: Sequence[str]) -> Step:
    if not command or _READS.match(command):
        return Step.READS
    if _WRITES_OPERANDS.match(command):
        return Step.WRITES_OPERANDS
    if command.startswith("rm "):
        return Step.REMOVES_OPERANDS
    for programs, step in ((_TEST_RUNNERS, Step.TESTS), (_COMPILERS, Step.BUILDS)):
        if program := programs.match(command):
            options = [word for word in command[program.end() :].split() if word.startswith("-")]
            is_plain = command in runners or all(map(_PLAIN_OPTION.fullmatch, options))
            return step if is_plain else Step.UNKNOWN
    if command in runners:
        return Step.TEST_SCRIPT
    if program := _TASK_RUNNERS.match(command):
        words = command[program.end() :].split()
        targets = {word for word in words if not _PLAIN_OPTION.fullmatch(word)}
        if targets and targets <= _TEST_TARGETS:
            return Step.TEST_SCRIPT
        if targets <= _TEST_TARGETS | _BUILD_TARGETS:
            return Step.BUILDS
    return Step.UNKNOWN


def _globs(operands: Iterable[str]) -> set[str]:
    """A variable may stand for any name, and the root folder for any file."""
    names = {posixpath.basename(_VARIABLE.sub("*", word).rstrip("/")) for word in operands}
    whole_tree = (".", "..", posixpath.basename(WORKSPACE))
    return {"*" if name in whole_tree else name for name in names}
