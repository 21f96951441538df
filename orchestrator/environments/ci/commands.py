"""The commands of a CI job's scripts, and what each is for. Pure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.ci.job import Step
from orchestrator.environments.ci.scripts import simple_commands, words_of
from orchestrator.environments.variable_files import EXAMPLE_WORDS
from orchestrator.environments.variables import NAME, UNKNOWN, substitute
from orchestrator.toolchains.folders import join

_KEYWORDS = ("then", "else", "do", "time", "exec", "env")
# Each starts the command that follows in an environment that the sandbox already is.
_LAUNCHER = re.compile(
    r"(sudo( -[EH]| -u \S+)*|xvfb-run( -\S+)*|(python[\d.]* (-\S+ )*?-m )?"
    r"coverage run( --(rcfile|source|omit|include|data-file) \S+| -(?!m\b|-module)\S+)*"
    r"|(uv|poetry|pipenv|pdm|rye) run( (--(with|extra|group|python|env-file)|-p) \S+| -\S+)*"
    r"|[\w./-]{0,100}wait[-_]for[\w.-]*( (?!-- )\S+){1,8} --|dockerize( -(wait|timeout) \S+)+"
    r"|dotenv( (-f|--file) \S+)? run( --)?) "
)
_IN_A_VENV = re.compile(r"\S*(?:env/bin|BIN\}?)/(?=python|py\.?test|coverage|pip|alembic|flask)")
_LOADS_FILE = re.compile(
    r"(?:source|\.) ([\w./-]+)"
    r"|(?:export \$\(|(?=.*GITHUB_ENV))(?:cat|grep|xargs|sed) [^|>]*?([\w./-]*\.?env[\w.-]*)"
    r"|(?=.*GITHUB_ENV)dotenv (?:-f|--file) ([\w./-]+) list"
)
_WITH_FILE = re.compile(r"(?:uv run .*?--env-file[= ]|dotenv (?:-f|--file) )([\w./-]+)")
_WITH_DOTENV = re.compile(r"\b(pipenv|dotenv) run ")
_COPIES = re.compile(r"(?:cp|mv) (?:-\w+ )*([\w./-]+) ([\w./-]+)")
_EXAMPLE = re.compile("|".join(EXAMPLE_WORDS))
_TO_GITHUB_ENV = re.compile(r""">>\s*["']?\$\{?GITHUB_ENV""")
_WORKING_FOLDER = re.compile(r"\$PWD\b|\$\{PWD\}|\$\(pwd\)|`pwd`")
_MOST_FOLDERS = 5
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
    """Inside an `if`, a loop or a function, so that it may not run at all."""
    env_files: tuple[str, ...] = ()
    """Files that hold more of its variables."""
    container: str = ""
    """The name of the container that it runs in, if any."""
    caller: "Command | None" = None
    """The job's own command that leads to this one, such as `make test`."""
    inner: "tuple[Command, ...]" = ()
    """All that it was found to run in turn."""

    @property
    def words(self) -> list[str]:
        return words_of(self.text)

    @property
    def is_plain(self) -> bool:
        """Whether it says all that it does, with no variable that only the CI system has."""
        return not self.is_nested and not re.search(rf"[$`{UNKNOWN}]", self.text)

    def tests(self, toolchain: str) -> bool:
        return bool(re.match(_RUNS_TESTS.get(toolchain, "(?!)"), self.text))

    @property
    def tested_toolchains(self) -> set[str]:
        """Those whose tests it runs, itself or through other commands."""
        return {name for name in _RUNS_TESTS for each in (self, *self.inner) if each.tests(name)}

    @property
    def may_run_tests(self) -> bool:
        """A script or a target whose name says so."""
        return bool(_MAY_RUN_TESTS.match(self.text)) and not self.text.startswith("test ")


def commands_of(steps: Sequence[Step], env: Mapping[str, str]) -> list[Command]:
    """In order, with the effects of `cd`, `export`, `source`, `cp` and $GITHUB_ENV followed."""
    found, lasting, lasting_files = [], dict(env), list[str]()
    originals: dict[str, str] = {}
    for step in steps:
        folder = step.folder
        own, files = lasting | dict(step.env), [*lasting_files, *step.env_files]
        for text, is_nested in simple_commands(step.script):
            text = text if is_nested else _with_working_folder(text, folder)
            if loaded := _LOADS_FILE.match(text):
                into = lasting_files if _TO_GITHUB_ENV.search(text) else files
                into += [] if is_nested else [path_from(folder, loaded[loaded.lastindex or 0])]
                continue
            if (copy := _COPIES.fullmatch(text)) and not is_nested:
                source, target = (path_from(folder, path) for path in copy.groups())
                # An example stands in for its copy anyway, and then without its placeholders.
                originals[target] = target if _EXAMPLE.search(copy[1]) else source
            more = [join(folder, path) for path in _WITH_FILE.findall(text)]
            more += originals.keys() & [join(folder, ".env")] if _WITH_DOTENV.search(text) else []
            text, assigned = _without_prefixes(text.removeprefix("export "), own)
            words = words_of(text)
            if words[:1] == ["make"]:  # its commands get these as variables
                assigned |= given_to_make(words[1:], own)
            if _TO_GITHUB_ENV.search(text) and words[:1] == ["echo"] and not is_nested:
                name, _, value = words[1].partition("=")
                lasting[name] = _value(value, own)
            elif words[:1] == ["cd"] and len(words) == 2 and not is_nested:
                folder = path_from(folder, _value(words[1], own))
            elif words:
                text = substitute(text, _quotable(own)) if "'" not in text else text
                found.append(
                    Command(
                        text=text,
                        folder=folder,
                        env=own | assigned,
                        is_nested=is_nested,
                        env_files=tuple(originals.get(path, path) for path in (*files, *more)),
                    )
                )
            elif not is_nested:
                own = own | assigned
    return [command for command in found if command.words]


def given_to_make(arguments: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    pairs = (word.partition("=") for word in arguments if "=" in word)
    return {name: _value(value, env) for name, _, value in pairs if NAME.fullmatch(name)}


def path_from(folder: str, target: str) -> str:
    """From the repository's root, for a command that runs in `folder`."""
    is_absolute = target.startswith(WORKSPACE)
    return join(target.removeprefix(WORKSPACE).lstrip("/")) if is_absolute else join(folder, target)


def _with_working_folder(text: str, folder: str) -> str:
    if "'" in text or not re.fullmatch(r"[\w./-]{0,200}", folder):
        return text
    return _WORKING_FOLDER.sub(join(WORKSPACE, folder), text, count=_MOST_FOLDERS)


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
            assigned[given[1]] = _value(" ".join(words_of(given[2])), env)
            text = text[given.end() :]
        elif launcher := _LAUNCHER.match(text):
            text = text[launcher.end() :]
            is_for_python = "coverage run" in launcher[0] or re.match(r"[\w/-]+\.py\b", text)
            text = f"python {text.replace('--module ', '-m ', 1)}" if is_for_python else text
        elif folder := _IN_A_VENV.match(text):
            text = text[folder.end() :]
        elif first in _KEYWORDS:
            text = rest.lstrip()
        else:
            break
    return text, assigned
