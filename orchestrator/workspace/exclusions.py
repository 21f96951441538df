"""What stays out of a tree, and why: limits, caches, secrets, marks and ignore rules."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from json import loads
from pathlib import Path

from pathspec import GitIgnoreSpec

from orchestrator.config.paths import Paths
from orchestrator.domain.trees import Project
from orchestrator.workspace.entries import SYMLINK, is_safe, mode_of
from orchestrator.workspace.git import Git, repository_at, split_records
from orchestrator.workspace.location import is_repository
from orchestrator.workspace.objects import Objects
from sandbox_tools.secret_files import SecretFiles

MIB = 1024 * 1024
# Only names that no one gives to source. A build/, env/ or target/ has to show a marker.
_CACHES = frozenset({
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".pytype",
    ".gradle", ".parcel-cache", ".turbo", ".nyc_output", ".phpunit.cache",
    ".coverage", ".eslintcache", ".phpunit.result.cache", ".DS_Store",
})  # fmt: skip
_CACHE_SUFFIXES = (".pyc", ".egg-info", ".tsbuildinfo")
_DEPENDENCIES = frozenset({"node_modules", ".venv", ".tox", ".nox", ".eggs", "__pypackages__"})
MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta/history")
"""Files by which a tool marks a folder of any name as its own."""
_DEPENDENCY_MARKERS = {
    "vendor": ("autoload.php", "modules.txt", "../Gemfile", "../Cargo.toml"),
    "bundle": ("ruby",),
    "deps": ("../mix.exs",),
    "Pods": ("Manifest.lock",),
}
"""Ordinary words, which name a dependency folder only where such a file shows it."""

SECRET = "secret file"
GIT_METADATA = "git metadata"
UNREADABLE = "not readable"
SPARSE = "hidden by the sparse checkout"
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """How much a snapshot and a patch may hold."""

    files: int = 200_000
    total_bytes: int = 4096 * MIB
    file_bytes: int = 100 * MIB
    depth: int = 64
    patch_files: int = 5_000
    patch_bytes: int = 100 * MIB


def in_mib(size: int) -> str:
    return f"{size / MIB:.4g} MiB"


def is_cache(name: str) -> bool:
    return name in _CACHES or name.endswith(_CACHE_SUFFIXES)


def is_generated(name: str) -> bool:
    return name in _DEPENDENCIES or is_cache(name)


def sets_gradle_credential(properties: str) -> bool:
    return bool(_GRADLE_CREDENTIAL.search(properties))


def own_folders(paths: Paths, root: Path) -> tuple[str, ...]:
    """Those of our own folders that lie in the project, each with a closing slash."""
    folders = (paths.data.resolve(), paths.worktrees.resolve())
    inside = (own.relative_to(root) for own in folders if own.is_relative_to(root))
    return tuple(f"{own.as_posix()}/" for own in inside)


def holds_dependencies(folder: Path) -> bool:
    markers = ("pyvenv.cfg", "conda-meta/history", *_DEPENDENCY_MARKERS.get(folder.name, ()))
    return folder.name in _DEPENDENCIES or any(os.path.exists(folder / name) for name in markers)


@dataclass(frozen=True, slots=True)
class Rules:
    """Says why a file may not be in a tree."""

    secrets: SecretFiles
    limits: Limits
    marked: Callable[[str], str | None] = lambda _: None
    """Why the user's own marks make a file secret, if they do."""

    def against_path(self, path: str) -> str | None:
        if not is_safe(path):
            return GIT_METADATA
        if self.secrets.matches(path):
            return SECRET
        if (reason := self.marked(path)) and not self.secrets.exempts(path):
            return reason
        if path.count("/") >= self.limits.depth:
            return f"nested deeper than {self.limits.depth} levels"
        return None

    def against_size(self, size: int) -> str | None:
        limit = self.limits.file_bytes
        return f"larger than {in_mib(limit)}" if size > limit else None

    def against_file(self, path: str, status: os.stat_result) -> str | None:
        mode = mode_of(status)
        if mode is None:
            return "not a regular file or symlink"
        if mode == SYMLINK and path.lower().endswith(".gitmodules"):  # git refuses to hold it
            return GIT_METADATA
        return self.against_path(path) or self.against_size(status.st_size)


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


def global_excludes(git: Git) -> Path:
    """The one setting of the user's that counts. Reading a setting runs nothing."""
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    sources = [config_home / "git/config", Path(os.path.expanduser("~/.gitconfig"))]
    if chosen := os.environ.get("GIT_CONFIG_GLOBAL"):
        sources = [Path(chosen)]
    present = [str(path) for path in reversed(sources) if os.path.isfile(path)]
    for source in present or [os.devnull]:
        reader = Git(git.directory, git.work_tree, {"GIT_CONFIG_GLOBAL": source})
        if value := reader.line("config", "--type=path", "--get", "core.excludesFile"):
            return (git.work_tree or git.directory) / value
    return config_home / "git/ignore"


def ignored_among(
    paths: Collection[str], ignore_files: Mapping[str, bytes], objects: Objects, project: Project
) -> set[str]:
    """`ignore_files` holds the tree's .gitignore files, by path."""
    with objects.scratch() as scratch:
        tree = scratch / "tree"
        tree.mkdir()
        for path, content in ignore_files.items():
            with suppress(OSError):  # a path too long to copy holds no rule of the user's
                (tree / path).parent.mkdir(parents=True, exist_ok=True)
                (tree / path).write_bytes(content)
        (scratch / "excludes").write_bytes(_rules_outside_the_tree(objects, project))
        output = Git(objects.git.directory, tree).run(
            *("-c", f"core.excludesFile={scratch / 'excludes'}"),
            *("check-ignore", "--no-index", "--stdin", "-z"),
            feed=(b"./%b\0" % os.fsencode(path) for path in paths),  # ./ keeps a leading : plain
            accept=(0, 1),
        )
    return {path.removeprefix("./") for path in split_records(output)}


def _rules_outside_the_tree(objects: Objects, project: Project) -> bytes:
    git = repository_at(project.root) if project.is_repository else objects.git
    rules = []
    with suppress(OSError):  # git too goes on without a file that it cannot read
        rules.append(global_excludes(git).read_bytes())
    with suppress(OSError):
        if local := git.line("rev-parse", "--git-path", "info/exclude"):
            rules.append((project.root / local).read_bytes())
    return b"\n".join(text.removeprefix(b"\xef\xbb\xbf") for text in rules)
