"""The tox environment that runs the tests, from tox.ini, setup.cfg, tox.toml or pyproject.toml."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

from orchestrator.toolchains.manifests import dig, items, read_ini, read_toml, strings, table
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.choice import choose
from orchestrator.toolchains.python.tasks.task import ROOT, Task, split_commands
from orchestrator.toolchains.python.tasks.tox_syntax import expand_names, lines_for, substitute

_MOST_LOOKUPS = 500
_MOST_DEPTH = 12
_MOST_NAMES = 2_000
_LONGEST_VALUE = 100_000
_CONSTANTS = {
    "toxinidir": ROOT, "tox_root": ROOT, "toxroot": ROOT, "/": "/",
    "envpython": "python", "env_python": "python",
    "envtmpdir": "/tmp", "env_tmp_dir": "/tmp", "temp_dir": "/tmp",
}  # fmt: skip
_OLD_KEYS = {"set_env": "setenv", "change_dir": "changedir"}

Ini = dict[str, dict[str, str]]


def tox_task(package: PythonPackage, python: str) -> Task | None:
    folder, in_pyproject = package.folder, table(package.pyproject, "tool", "tox")
    plain = f"py{python.replace('.', '')}"
    legacy = read_ini(str(in_pyproject.get("legacy_tox_ini", "")))
    for ini in (read_ini(folder.text("tox.ini")), package.setup_cfg, legacy):
        if any(name.startswith("testenv") for name in ini):
            return _from_ini(ini, python, plain)
    if document := read_toml(folder.text("tox.toml")) or in_pyproject:
        return _from_toml(document, python, plain)
    return None


def _from_toml(document: dict[str, Any], python: str, plain: str) -> Task:
    def read(name: str) -> Task:
        return _TomlEnvironment(document, name).task()

    names, others = islice(_toml_names(document), _MOST_NAMES), [*table(document, "env"), plain]
    return choose(names, python, read) or choose(others, python, read) or read(plain)


def _from_ini(ini: Ini, python: str, plain: str) -> Task:
    core = ini.get("tox") or ini.get("tox:tox", {})
    listed = re.sub(r"#.*", "", core.get("env_list") or core.get("envlist", ""))
    sections = {
        name: section
        for section in ini
        if section.startswith("testenv:")
        for name in expand_names(section.removeprefix("testenv:"))
    }

    def read(name: str) -> Task:
        return _IniEnvironment(ini, name, sections.get(name, "")).task()

    names = list(islice(expand_names(listed), _MOST_NAMES))
    return choose(names, python, read) or choose([*sections, plain], python, read) or read(plain)


def _shell_line(words: Sequence[str]) -> str:
    if words[0] == "-":
        return f"{_shell_line(words[1:])} || true" if words[1:] else ""
    return " ".join(w if re.fullmatch(rf"[\w{ROOT}./=-]+", w) else shlex.quote(w) for w in words)


class _Environment(ABC):
    """One environment's settings, with the substitutions that both notations share."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lookups = 0
        self._depth = 0

    @abstractmethod
    def values(self, key: str) -> list[str]: ...

    @abstractmethod
    def commands(self, key: str) -> list[list[str]]:
        """The words of each. A first word of `-` lets it fail."""

    @abstractmethod
    def raw_variables(self) -> dict[str, str]: ...

    @abstractmethod
    def referenced(self, section: str | None, key: str) -> str | None: ...

    def task(self) -> Task:
        def names(key: str) -> list[str]:
            return " ".join(self.values(key)).replace(",", " ").split()

        commands = [words for key in ("commands_pre", "commands") for words in self.commands(key)]
        return Task(
            deps=[*self.values("deps"), *(f"-c {file}" for file in self.values("constraints"))],
            extras=names("extras"),
            groups=names("dependency_groups"),
            commands=[words[1:] if words[:1] == ["-"] else words for words in commands],
            shell_lines=[_shell_line(words) for words in commands if words],
            variables={name: self.fill(value) for name, value in self.raw_variables().items()},
            changes_folder=self.values("change_dir") not in ([], [ROOT], ["."]),
        )

    def fill(self, text: str) -> str:
        return substitute(text, self._lookup) if "{" in text or "[]" in text else text

    def may_follow(self) -> bool:
        """References can form a circle, or multiply without end."""
        self._lookups += 1
        return self._lookups < _MOST_LOOKUPS and self._depth < _MOST_DEPTH

    def _lookup(self, parts: Sequence[str]) -> str | None:
        kind, *rest = parts
        if kind == "posargs":
            return ":".join(rest)
        if kind == "tty":
            return ":".join(rest[1:])
        if kind in ("envname", "env_name"):
            return self.name
        if [*parts] == ["", ""]:
            return ":"
        if kind in (*_CONSTANTS, "glob", "factor") or not self.may_follow():
            return _CONSTANTS.get(kind)
        self._depth += 1
        value = self._variable(*rest) if kind == "env" and rest else self._reference(parts)
        self._depth -= 1
        return None if value is None or len(value) > _LONGEST_VALUE else value

    def _variable(self, name: str, *default: str) -> str:
        own = self.raw_variables().get(name)
        is_own = own is not None and f"{{env:{name}" not in own
        return self.fill(own or "") if is_own else ":".join(default)

    def _reference(self, parts: Sequence[str]) -> str | None:
        found = re.fullmatch(r"(?:\[([^]]+)\])?([\w-]+)(?::(.*))?", ":".join(parts))
        if not found:
            return None
        value = self.referenced(found[1], found[2])
        return found[3] if value is None else self.fill(value)


class _IniEnvironment(_Environment):
    def __init__(self, ini: Ini, name: str, section: str) -> None:
        super().__init__(name)
        self._ini = ini
        own = ini.get(section, {})
        bases = own["base"].replace(",", " ").split() if "base" in own else ["testenv"]
        self._sections = [own, *(ini.get(b) or ini.get(f"testenv:{b}", {}) for b in bases)]

    def values(self, key: str) -> list[str]:
        lines = self.fill(self._raw(key) or "").splitlines()
        return [line.strip() for line in lines if line.strip()]

    def commands(self, key: str) -> list[list[str]]:
        """One that starts with `!` is meant to fail."""
        lines = (re.sub("^-+", "- ", line) for line in self.values(key) if line[0] != "!")
        return [words for line in lines for words in split_commands(line)]

    def raw_variables(self) -> dict[str, str]:
        variables = {}
        waiting = (self._raw("set_env") or "").splitlines()
        while waiting:
            line = waiting.pop(0)
            if (found := re.fullmatch(r"\{\[([^]]+)\](\w+)\}", line)) and self.may_follow():
                waiting[:0] = (self.referenced(found[1], found[2]) or "").splitlines()
            elif "=" in line and not re.search(r"; *(sys_platform|platform_|os_name)", line):
                name, _, value = line.partition("=")
                variables[name.strip()] = value.strip()
        return variables

    def referenced(self, section: str | None, key: str) -> str | None:
        return self._raw(key, None if section is None else [self._ini.get(section, {})])

    def _raw(self, key: str, sections: Sequence[dict[str, str]] | None = None) -> str | None:
        old_to_new = {old: new for new, old in _OLD_KEYS.items()}
        keys = (key, _OLD_KEYS.get(key) or old_to_new.get(key, key))
        texts = (each[k] for each in sections or self._sections for k in keys if k in each)
        return next((lines_for(self.name, text) for text in texts), None)


class _TomlEnvironment(_Environment):
    def __init__(self, document: dict[str, Any], name: str) -> None:
        super().__init__(name)
        self._document = document

    def values(self, key: str) -> list[str]:
        value = self._resolved(self._raw(key, self.name))
        return self._words(value if isinstance(value, list) else [value])

    def commands(self, key: str) -> list[list[str]]:
        commands = self._resolved(self._raw(key, self.name))
        lists = commands if isinstance(commands, list) else ()
        return [self._words(command) for command in lists if isinstance(command, list)]

    def raw_variables(self) -> dict[str, str]:
        value = self._resolved(self._raw("set_env", self.name))
        tables = [t for t in (value if isinstance(value, list) else [value]) if isinstance(t, dict)]
        pairs = ((n, self._resolved(v)) for each in tables for n, v in each.items() if n != "file")
        return {name: value for name, value in pairs if isinstance(value, str)}

    def referenced(self, section: str | None, key: str) -> str | None:
        path = re.sub(r"^tool\.tox\.?", "", section or "").split(".", 1)
        raw = dig(self._document, *path, key) if section else self._raw(key, self.name)
        value = self._resolved(raw)
        return value if isinstance(value, str) else None

    def _words(self, values: list[Any]) -> list[str]:
        words = []
        for value in (value for value in values if isinstance(value, str)):
            text = self.fill(value)
            words += text.split() if value.startswith("{posargs") else [text]
        return [word for word in words if word]

    def _raw(self, key: str, name: str) -> Any:
        own = table(self._document, "env", name)
        prefix = name.partition("-")[0]
        bases = [table(self._document, "env", base) for base in strings(own, "base")]
        bases += [table(self._document, "env_base", prefix), table(self._document, "env_run_base")]
        keys = (key, _OLD_KEYS.get(key, key))
        return next((each[k] for each in (own, *bases) for k in keys if k in each), None)

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, list):
            pairs = ((dig(each, "extend"), self._resolved(each)) for each in value)
            return [v for ext, new in pairs for v in (new if ext and type(new) is list else [new])]
        if not dig(value, "replace"):
            return value
        if not self.may_follow():
            return None
        self._depth += 1
        resolved = self._resolved(self._replacement(value))
        self._depth -= 1
        return resolved

    def _replacement(self, value: dict[str, Any]) -> Any:
        if value["replace"] == "ref" and "of" in value:
            path = strings(value, "of")
            return dig(self._document, *(path[2:] if path[:2] == ["tool", "tox"] else path))
        if value["replace"] == "ref":
            return self._raw(str(value.get("key")), str(value.get("env")))
        if value["replace"] == "if":
            return value.get("then" if self._holds(str(value.get("condition"))) else "else")
        return value.get("default")

    def _holds(self, condition: str) -> bool:
        """Only factors are known. No variable of this machine counts as set."""
        active = {*self.name.split("-"), "linux"}

        def term(text: str) -> bool:
            factor = re.search(r"""factor(?:\.(\w+)|\[["'](.+?)["']\])""", text)
            holds = bool(factor and (factor[1] or factor[2]) in active)
            return holds != (text.strip(" (").startswith("not ") or "!=" in text)

        return any(all(map(term, either.split(" and "))) for either in condition.split(" or "))


def _toml_names(document: dict[str, Any]) -> Iterator[str]:
    entries = items(document, "env_list") or items(document, "envlist")
    for name, base in table(document, "env_base").items():
        groups = items(base, "factors")
        is_one = all(isinstance(group, str) for group in groups)
        entries = [*entries, {"product": [[name], *([groups] if is_one else groups)]}]
    for entry in entries:
        groups = items(entry, "product") or [[entry] if isinstance(entry, str) else entry]
        yield from map("-".join, islice(product(*map(_factors, groups)), _MOST_NAMES))


def _factors(group: Any) -> list[str]:
    if isinstance(group, dict) and "prefix" not in group:  # a group with a label
        group = next(iter(group.values()), None)
    if isinstance(group, dict):
        span = f"{group.get('prefix')}{{{group.get('start', '')}-{group.get('stop', '')}}}"
        return list(expand_names(span))
    return [each for each in group if isinstance(each, str)] if isinstance(group, list) else []
