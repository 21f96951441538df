"""Which of the user's files a model may read where they lie."""

import glob
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import WorkspaceError
from orchestrator.domain.trees import Project
from orchestrator.workspace.location import is_repository
from orchestrator.workspace.storage.entries import folders_of, parents
from orchestrator.workspace.storage.git import Git, repository_at
from orchestrator.workspace.storage.objects import Objects
from orchestrator.workspace.withholding import exclusions
from orchestrator.workspace.withholding.ignore_rules import global_excludes
from orchestrator.workspace.withholding.marks import Marks
from sandbox_tools.root import on_same_drive
from sandbox_tools.secret_files import SecretFiles
from sandbox_tools.signatures import ToolError

IGNORED = "ignored by git, and not named by the caller"
_OWN = "Expert Council's own data"
_QUOTED = re.compile(r"`([^`\n]{1,300})`|\"([^\"\n]{1,300})\"|'([^'\n]{1,300})'")
_WORD = re.compile(r"[^\s`\"'<>(),;:=|]+")
_METHOD_OR_TAG = re.compile(r"(?<=[)\]])\.\w+(?![\w/])|(?<!\S)\.\w+(?=\()|<\w+/>")
_MOST_FROM_A_GLOB = 1_000


@dataclass(frozen=True, slots=True)
class _Listing:
    held: frozenset[str]
    """What a snapshot holds, and the folders above it."""
    held_though_ignored: tuple[str, ...]
    named: frozenset[str]
    above_named: frozenset[str]


class ProjectVisibility:
    """What a snapshot holds, dependency folders, and the ignored paths that `request` names.

    Git is asked once, at the first question. Blocking, and safe across threads.
    """

    def __init__(
        self,
        project: Project,
        secrets: SecretFiles,
        paths: Paths,
        request: Sequence[str],
        *,
        from_subfolder: bool = False,
    ) -> None:
        """With `from_subfolder`, questions and answers are relative to the project's subfolder."""
        self._root, self._subfolder = project.root, project.subfolder
        self._prefix = f"{project.subfolder}/" if from_subfolder and project.subfolder else ""
        self._secrets = secrets
        self._request = request
        self._marks = Marks(project.root)
        self._own = exclusions.own_folders(paths, project.root)
        self._lock = threading.Lock()
        self._listed: _Listing | None = None

    def against(self, relative: str) -> str | None:
        path = self._prefix + relative.removesuffix("/")
        if f"{path}/".startswith(self._own):
            return _OWN
        if not self._shows(path):
            return IGNORED
        if relative.endswith("/") or self._secrets.exempts(path):
            return None
        return self._marks.against(path)

    def shown_though_ignored(self) -> list[str]:
        listing = self._listing()
        paths = sorted({*listing.held_though_ignored, *listing.named})
        return [path.removeprefix(self._prefix) for path in paths if path.startswith(self._prefix)]

    def _shows(self, path: str) -> bool:
        listing = self._listing()
        if path in listing.held or path in listing.above_named:
            return True
        steps = (*parents(path), path)
        if not listing.named.isdisjoint(steps):
            return True
        # Dependencies inside an ignored folder stay hidden with it.
        outermost = next(step for step in steps if step not in listing.held)
        return exclusions.holds_dependencies(self._root / outermost)

    def _listing(self) -> _Listing:
        with self._lock:
            if self._listed is None:
                try:
                    self._listed = self._list()
                except WorkspaceError as error:
                    raise ToolError(f"No file can be shown: {error}") from error
            return self._listed

    def _list(self) -> _Listing:
        files: list[str] = []
        ignored: list[str] = []
        with tempfile.TemporaryDirectory() as scratch:
            if is_repository(self._root):
                git = repository_at(self._root)
            else:
                empty = Objects(Path(scratch))
                empty.create()
                git = Git(empty.git.directory, self._root)
            self._list_checkout(git, "", files, ignored)
        held = frozenset(folders_of(files).union(files))
        # Naming a folder that git does not ignore opens none of the ignored files in it.
        named = frozenset(self._named()) - held
        return _Listing(held, tuple(ignored), named, frozenset(folders_of(named)))

    def _list_checkout(self, git: Git, prefix: str, files: list[str], ignored: list[str]) -> None:
        excludes = f"core.excludesFile={global_excludes(git)}"
        command = ("-c", excludes, "ls-files", "-z", "--exclude-standard")
        ignored += [prefix + path for path in git.records(*command, "--cached", "--ignored")]
        inner = []
        for record in git.records(*command, "--stage"):
            description, _, path = record.partition("\t")
            files.append(prefix + path)
            if description.startswith("160000"):
                inner.append(prefix + path)
        for path in git.records(*command, "--others"):
            files.append(prefix + path.removesuffix("/"))
            if path.endswith("/"):
                inner.append(files[-1])
        for path in inner:
            if is_repository(self._root / path):
                self._list_checkout(repository_at(self._root / path), f"{path}/", files, ignored)

    def _named(self) -> Iterator[str]:
        if self._subfolder:
            yield self._subfolder
        for name in {name for text in self._request for name in names_in(text)}:
            for start in {self._root, self._root / self._subfolder}:
                for path in _meant(start, name):
                    if self._root in path.parents:
                        yield path.relative_to(self._root).as_posix()


def names_in(text: str) -> Iterator[str]:
    """A path has a dot or a slash. A bare word is prose or code, in quotes too: `row["data"]`."""
    yield text.strip()[:300]  # a scope hint is nothing but a path
    names = ["".join(groups) for groups in _QUOTED.findall(text)]
    for word in _WORD.findall(_METHOD_OR_TAG.sub(" ", text)):
        names += [word.rstrip(".!?"), word.strip("[]*_@").rstrip(".!?]*_")]
    yield from (name for name in names if "." in name or "/" in name)


def _meant(start: Path, name: str) -> Iterator[Path]:
    name = name.removesuffix("**")
    if not name or "\0" in name or not on_same_drive(start, start / name):
        return
    found = [name] if os.path.lexists(start / name) else []
    # Pasted code is full of stars, so a glob must begin with a folder's name.
    if not found and re.fullmatch(r"\.?[\w-][\w./-]*/[\w.*-]*\*[\w.*-]*", name):
        found = list(islice(glob.iglob(name, root_dir=start), _MOST_FROM_A_GLOB))
    for path in found:
        whole = start / path
        yield Path(os.path.normpath(Path(os.path.realpath(whole.parent), whole.name)))
