"""The commands of a CI job's scripts, and what each is for. Pure."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.ci.job import UNKNOWN, Step
from orchestrator.environments.variables import NAME, substitute
from orchestrator.toolchains.folders import join

_HERE_DOCUMENT = r"""<<-?\s*["']?(?P<end>\w+)["']?[^\n]*\n.*?\n[ \t]*(?P=end)\b"""
_PIECE = re.compile(
    rf"""{_HERE_DOCUMENT}|'[^']*'|"(?:[^"\\]|\\.)*"|\\.|(?<!\S)(?P<comment>\#[^\n]*)"""
    r"|(?P<separator>&&|[;\n])|.",
    re.DOTALL,
)
_LONGEST_SCRIPT = 20_000
_OPENS, _CLOSES = ("if", "for", "while", "until", "case"), ("fi", "done", "esac")
_KEYWORDS = ("then", "else", "do", "time", "exec", "env")
# Each starts the command that follows in an environment that the sandbox already is.
_LAUNCHER = re.compile(
    r"(sudo( -[EH]| -u \S+)*|xvfb-run( -\S+)*|(python[\d.]* -m )?coverage run( -(?!m\b)\S+)*"
    r"|(uv|poetry|pipenv|pdm|rye) run( (--(with|extra|group|python|env-file)|-p) \S+| -\S+)*) "
)
_TO_GITHUB_ENV = re.compile(r""">>\s*["']?\$\{?GITHUB_ENV""")
_PLACES = {"GITHUB_WORKSPACE": WORKSPACE, "CI_PROJECT_DIR": WORKSPACE, "RUNNER_TEMP": "/tmp"}

_RUNS_TESTS = {
    "python": r"(python[\d.]* (-\S+ )*?-m )?(pytest|py\.test|unittest|tox|nox|green|ward)\b"
    r"|(python[\d.]* (-\S+ )*)?\S*(manage\.py|django-admin|-m django) test\b|hatch (test"
    r"|run \S*test)"
    r"|(python[\d.]* )?\S*run_?tests?\.py|uvx .*\b(tox|nox)\b",
    "node": r"(npm|pnpm|yarn|bun)( -\S+)* (run )?(test|t\b|coverage|jest|vitest)|node --test"
    r"|(npx )?(jest|vitest|mocha|ava|turbo (run )?test)\b",
    "rust": r"cargo( \+\S+)? (test|nextest|llvm-cov|tarpaulin|hack test)",
    "go": r"go test|gotestsum",
    "jvm": r"\S*(mvnw?|gradlew?) .*\b(test|verify|check|build|install|package)\b",
    "dotnet": r"dotnet test",
    "ruby": r"(bundle exec |bin/)?(rspec|rake( test| spec|$)|rails test)",
    "php": r"\S*(phpunit|pest)\b|composer (run(-script)? )?test|php artisan test",
    "elixir": r"mix (test|coveralls)",
}
_MAY_RUN_TESTS = re.compile(
    r"(make|just|task|invoke|inv|poe)( -\S+)* \S*(test|cov|check\b|ci\b)"
    r"|((ba)?sh )?[\w./-]*(test|coverage)[\w-]*(\.sh)?( |$)"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Command:
    """One simple command, without `sudo`, `uv run` and the like."""

    text: str
    folder: str
    env: Mapping[str, str]
    """The variables that it runs with."""
    is_nested: bool = False
    """Inside an `if` or a loop, so that it may not run at all."""

    @property
    def words(self) -> list[str]:
        return _words(self.text)

    @property
    def is_plain(self) -> bool:
        """Whether it says all that it does, with no variable that only the CI system has."""
        return not self.is_nested and not re.search(rf"[$`{UNKNOWN}]", self.text)

    def tests(self, toolchain: str) -> bool:
        return bool(re.match(_RUNS_TESTS.get(toolchain, "(?!)"), self.text))

    @property
    def may_run_tests(self) -> bool:
        """A script or a target whose name says so."""
        return bool(_MAY_RUN_TESTS.match(self.text)) and not self.text.startswith("test ")


def commands_of(steps: Sequence[Step], env: Mapping[str, str]) -> list[Command]:
    """In order, with the effects of `cd`, `export` and $GITHUB_ENV followed."""
    found, lasting = [], dict(env)
    for step in steps:
        folder, depth = step.folder, 0
        own = lasting | dict(step.env)
        for text in _split(step.script):
            first = text.split()[0]
            depth = max(0, depth + (first in _OPENS) - (first in _CLOSES))
            text, assigned = _without_prefixes(text.removeprefix("export "), own)
            words = _words(text)
            if words[:1] == ["make"]:  # its commands get these as variables
                pairs = (word.partition("=") for word in words[1:] if "=" in word)
                assigned |= {n: _value(value, own) for n, _, value in pairs if NAME.fullmatch(n)}
            if _TO_GITHUB_ENV.search(text) and words[:1] == ["echo"] and not depth:
                name, _, value = words[1].partition("=")
                lasting[name] = _value(value, own)
            elif words[:1] == ["cd"] and len(words) == 2 and not depth:
                folder = _folder_after_cd(folder, _value(words[1], own))
            elif words:
                text = substitute(text, _quotable(own)) if "'" not in text else text
                found.append(
                    Command(text=text, folder=folder, env=own | assigned, is_nested=depth > 0)
                )
            elif not depth:
                own = own | assigned
    return [command for command in found if command.words]


def _folder_after_cd(folder: str, target: str) -> str:
    is_absolute = target.startswith(WORKSPACE)
    return join(target.removeprefix(WORKSPACE).lstrip("/")) if is_absolute else join(folder, target)


def _quotable(env: Mapping[str, str]) -> dict[str, str]:
    """The variables whose values a shell would take as they are."""
    return {n: v for n, v in (_PLACES | dict(env)).items() if re.fullmatch(r"[\w@%+=:,./ -]*", v)}


def _value(text: str, env: Mapping[str, str]) -> str:
    return UNKNOWN if re.search(r"\$\(|`", text) else substitute(text, _PLACES | dict(env), UNKNOWN)


def _without_prefixes(text: str, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    assignment = re.compile(rf"""({NAME.pattern})=((?:'[^']*'|"[^"]*"|\$\(.*\)|[^\s'"])*)\s*""")
    assigned = {}
    while text:
        first, _, rest = text.partition(" ")
        if given := assignment.match(text):
            assigned[given[1]] = _value(" ".join(_words(given[2])), env)
            text = text[given.end() :]
        elif launcher := _LAUNCHER.match(text):
            text = "python " * ("coverage run" in launcher[0]) + text[launcher.end() :]
        elif first in _KEYWORDS:
            text = rest.lstrip()
        else:
            break
    return text, assigned


def _split(script: str) -> Iterator[str]:
    pieces: list[str] = []
    script = re.sub(r"(?:`|\$\()which ([\w.-]+)[`)]", r"\1", script[:_LONGEST_SCRIPT])
    joined = re.sub(r"[ \t]*\\\n\s*", " ", script)
    for piece in _PIECE.finditer(f"{joined}\n"):
        if piece["separator"]:
            if text := "".join(pieces).strip():
                yield text
            pieces = []
        elif not piece["comment"]:
            pieces.append(piece[0])


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()
