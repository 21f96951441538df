"""What tox's default environment installs and runs."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from orchestrator.toolchains.manifests import items, read_ini, read_toml, strings, table
from orchestrator.toolchains.python.packages import PythonPackage

_CONDITION = re.compile(r"^([\w!{},.-]+):\s+(.*)")
_ROOTS = re.compile(r"\{(toxinidir|tox_root)\}(/?)")
_DROPPED = re.compile(r"--(cov|junit|basetemp|numprocesses|dist|no-cov)|-n(\d|auto|logical|$)")
_TAKES_VALUE = re.compile(r"--(cov(-report|-config|-fail-under)?|junit-?xml|basetemp|dist)|-n")


@dataclass(frozen=True, slots=True, kw_only=True)
class ToxSettings:
    """The settings that all of a project's tox environments share."""

    deps: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    changes_folder: bool = False

    @property
    def pytest_arguments(self) -> list[str]:
        """Those of its first pytest command, without coverage, reports and parallelism."""
        for words in self.commands:
            starts = [at for at, word in enumerate(words) if word in ("pytest", "py.test")]
            if starts and not self.changes_folder:
                return _essential(words[starts[0] + 1 :])
        return []


def read_tox(package: PythonPackage) -> ToxSettings:
    ini = read_ini(package.folder.text("tox.ini")) or read_ini(
        str(table(package.pyproject, "tool", "tox").get("legacy_tox_ini", ""))
    )
    if section := ini.get("testenv") or package.setup_cfg.get("testenv"):
        return _from_ini(section, ini)
    document = read_toml(package.folder.text("tox.toml")) or table(package.pyproject, "tool", "tox")
    base = table(document, "env_run_base")
    return ToxSettings(
        deps=[_substitute(line) for line in strings(base, "deps")],
        extras=strings(base, "extras"),
        groups=strings(base, "dependency_groups"),
        commands=[_toml_words(command) for command in items(base, "commands")],
        env=_plain(table(base, "set_env")),
        changes_folder="change_dir" in base,
    )


def _from_ini(section: dict[str, str], ini: dict[str, dict[str, str]]) -> ToxSettings:
    def lines(*keys: str) -> list[str]:
        text = "\n".join(section.get(key, "") for key in keys).replace("\\\n", " ")
        text = re.sub(r"\{\[([^]]+)\](\w+)\}", lambda m: ini.get(m[1], {}).get(m[2], ""), text)
        return [_substitute(line) for line in map(_unconditional, text.splitlines()) if line]

    def names(key: str) -> list[str]:
        return " ".join(lines(key)).replace(",", " ").split()

    pairs = (line.partition("=") for line in lines("setenv", "set_env"))
    return ToxSettings(
        deps=lines("deps"),
        extras=names("extras"),
        groups=names("dependency_groups"),
        commands=[_split(line) for line in lines("commands")],
        env=_plain({name.strip(): value.strip() for name, _, value in pairs}),
        changes_folder=bool(lines("changedir", "change_dir")),
    )


def _unconditional(line: str) -> str:
    """A line for certain environments is left out; one for all but certain ones is kept."""
    match = _CONDITION.match(line.strip())
    if not match:
        return line.strip()
    return match[2] if all(factor.startswith("!") for factor in match[1].split("-")) else ""


def _substitute(text: str) -> str:
    text = _ROOTS.sub(lambda match: "" if match[2] else ".", text.replace("{/}", "/"))
    text = re.sub(r"\{env:\w+(?::([^{}]*))?\}", lambda match: match[1] or "", text)
    return re.sub(r"\{posargs(?::([^{}]*))?\}|\{tty:[^{}]*\}|\[\]", lambda m: m[1] or "", text)


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line, comments=True)
    except ValueError:
        return []


def _toml_words(command: Any) -> list[str]:
    words = []
    for word in command if isinstance(command, list) else ():
        words += [word] if isinstance(word, str) else strings(word, "default")
    return [word for word in map(_substitute, words) if word]


def _plain(env: dict[str, Any]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        if re.fullmatch(r"(?!COVERAGE|PIP_|UV_|PATH$|PYTEST_PLUGINS)[A-Za-z_]\w*", name, re.ASCII)
        and isinstance(value, str)
        and not re.search(r"[{\0]", value)
    }


def _essential(words: list[str]) -> list[str]:
    kept: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        is_value = _TAKES_VALUE.fullmatch(before) and not word.startswith("-")
        if "{" in word and kept and kept[-1] == before and re.fullmatch(r"-[\w-]+", before):
            kept.pop()  # the option that the unknown value belonged to
        elif not (is_value or "{" in word or _DROPPED.match(word)):
            kept.append(word)
    return kept
