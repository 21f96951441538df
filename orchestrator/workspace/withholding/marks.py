"""The files that a project itself marks as secret, for git or for other tools."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from json import loads
from pathlib import Path

from pathspec import GitIgnoreSpec

from orchestrator.workspace.location import is_repository
from orchestrator.workspace.storage.git import repository_at

_IGNORE_FILES = (".cursorignore", ".aiexclude", ".geminiignore")
_CLAUDE_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_ENCRYPTING = re.compile(r"filter=(git-crypt|crypt|transcrypt)(-.*)?")
_ANY_FILTER = re.compile(r"filter=.*|[-!]?filter")
_ATTRIBUTE_LINE = re.compile(r'\s*(?:"(?P<quoted>(?:[^"\\]|\\.)*)"|(?P<plain>[^#\s]\S*))(.*)')
_READ_RULE = re.compile(r"Read\((.+)\)")
GRADLE_PROPERTIES = "gradle.properties"
# Most builds need their gradle.properties, so its name alone does not make it secret.
_GRADLE_CREDENTIAL = re.compile(
    r"^(?![^=\n]*(project|module|organization|cache|public)[._-]?key[ \t]*=)"
    r"[^#!=\n]*(password|passphrase|secret|token|key)[ \t]*=[ \t]*(?!(true|false)\s*$)\S",
    re.IGNORECASE | re.MULTILINE,
)


def sets_gradle_credential(properties: str) -> bool:
    return bool(_GRADLE_CREDENTIAL.search(properties))


@dataclass(frozen=True, slots=True)
class _Mark:
    """One file's patterns, which are relative to the folder `prefix`."""

    prefix: str
    patterns: GitIgnoreSpec
    reason: str


class Marks:
    """Reads each folder's marks when it is first asked about a file below it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._by_folder: dict[str, tuple[_Mark, ...]] = {}
        self._encrypting_macros: set[str] = set()

    def against(self, path: str) -> str | None:
        """Why the file is secret, if it is."""
        marks: tuple[_Mark, ...] = ()
        prefix = ""
        for name in path.split("/"):
            if prefix not in self._by_folder:
                self._by_folder[prefix] = marks + tuple(self._read(prefix))
            marks = self._by_folder[prefix]
            prefix += f"{name}/"
        return next((m.reason for m in marks if m.patterns.match_file(path[len(m.prefix) :])), None)

    def _read(self, prefix: str) -> Iterator[_Mark]:
        folder = f"{self._root}/{prefix}"
        try:
            names = set(os.listdir(folder))
        except (OSError, ValueError):
            return
        for name in (".gitattributes", ".git", *_IGNORE_FILES, *_CLAUDE_SETTINGS):
            if name.partition("/")[0] in names:
                try:
                    lines = self._patterns(Path(folder), name)
                except (OSError, ValueError, RecursionError):  # what it marks is unknown
                    reason = f"{prefix}{name} cannot be read as UTF-8, and may mark it secret"
                    yield _Mark(prefix, _compiled(["*"]), reason)
                    continue
                if lines:
                    yield _Mark(prefix, _compiled(lines), f"marked secret in {prefix}{name}")
        if GRADLE_PROPERTIES in names:
            with suppress(OSError):
                if sets_gradle_credential(_text(Path(folder, GRADLE_PROPERTIES)) or ""):
                    yield _Mark(prefix, _compiled([f"/{GRADLE_PROPERTIES}"]), "holds a credential")

    def _patterns(self, folder: Path, name: str) -> list[str]:
        text = _text(_local_attributes(folder) if name == ".git" else folder / name)
        if text is None:
            return []
        if "\0" in text:
            raise ValueError("in UTF-16, none of its patterns would match")
        if name in _CLAUDE_SETTINGS:
            return list(_denied_to_claude(text, folder))
        if name not in _IGNORE_FILES:
            return self._encrypted(text)
        # To Google's tools, an empty .aiexclude covers its whole folder.
        return ["*"] if name == ".aiexclude" and not text.strip() else text.splitlines()

    def _encrypted(self, attributes: str) -> list[str]:
        """The lines that set or clear a filter, as the lines of an ignore file."""
        lines: list[str] = []
        for match in filter(None, map(_ATTRIBUTE_LINE.match, attributes.splitlines())):
            pattern, settings = match["quoted"] or match["plain"] or "", match[3].split()
            encrypts = any(
                _ENCRYPTING.fullmatch(setting) or setting in self._encrypting_macros
                for setting in settings
            )
            if encrypts and pattern.startswith("[attr]"):
                self._encrypting_macros.add(pattern.removeprefix("[attr]"))
            elif encrypts:
                lines.append(pattern)
            elif lines and any(map(_ANY_FILTER.fullmatch, settings)):
                lines.append(f"!{pattern}")
        return lines


def _local_attributes(folder: Path) -> Path:
    own = folder / ".git/info/attributes"
    if (folder / ".git").is_dir() or not is_repository(folder):
        return own
    return folder / (
        repository_at(folder).line("rev-parse", "--git-path", "info/attributes") or own
    )


def _text(path: Path) -> str | None:
    """None unless it is a regular file: opening a FIFO could block for ever."""
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else None


def _denied_to_claude(settings: str, folder: Path) -> Iterator[str]:
    try:
        rules = list(map(str, loads(settings)["permissions"]["deny"]))
    except (KeyError, TypeError):
        return
    except ValueError:  # a slip in the JSON must not lift the rules
        rules = re.findall(r'"(Read\([^"]+\))"', settings.partition('"deny"')[2].partition("]")[0])
    for match in filter(None, map(_READ_RULE.fullmatch, rules)):
        pattern = match[1]
        if pattern.startswith("~/"):
            pattern = f"/{os.path.expanduser(pattern)}"
        if pattern.startswith("//**/"):
            yield pattern[2:]
        elif pattern.startswith(f"/{folder}/"):
            yield pattern.removeprefix(f"/{folder}")
        elif not pattern.startswith("//"):
            yield pattern[1:] if pattern.startswith("./") else pattern


def _compiled(lines: Iterable[str]) -> GitIgnoreSpec:
    """As git does, it passes over a line that is no pattern."""
    valid = []
    for line in lines:
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            valid.append(line)
    return GitIgnoreSpec.from_lines(valid)
