"""The last commit as it would lie on the user's disk, so that a patch on it fits their files."""

import hashlib
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from orchestrator.domain.errors import UsageError
from orchestrator.domain.trees import TreeId
from orchestrator.workspace.entries import SYMLINK, Blob, Entry
from orchestrator.workspace.exclusions import Rules
from orchestrator.workspace.git import Git
from orchestrator.workspace.ignores import repository_at
from orchestrator.workspace.location import is_repository
from orchestrator.workspace.objects import Edit, Objects

_LFS_POINTER = re.compile(rb"version \S+git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize (\d+)\n")
_NOT_FETCHED = "content that has not been fetched"


class LastCommit:
    """Starts from the working tree, and takes back what differs from the commit."""

    def __init__(self, root: Path, objects: Objects, rules: Rules, working: TreeId) -> None:
        self.omitted: dict[str, str] = {}
        self._root = root
        self._objects = objects
        self._rules = rules
        self._working = working
        self._on_disk = objects.files(working)
        self._committed: set[str] = set()
        self._differing: list[tuple[Git, dict[str, Entry]]] = []

    def store(self, carried: Collection[str]) -> TreeId:
        if not self._survey("", "HEAD"):
            raise UsageError(
                f"{self._root} has no commit to start from; commit first, or use base 'working'."
            )
        return self._objects.write(self._working, self._edits(carried))

    def _survey(self, prefix: str, revision: str) -> bool:
        root = self._root / prefix
        git = repository_at(root)
        if not is_repository(root) or not git.line(
            "rev-parse", "--quiet", "--verify", f"{revision}^{{tree}}"
        ):
            return False
        differing = {}
        for record in git.records("ls-tree", "-r", "-l", "-z", "--full-tree", revision):
            description, _, name = record.partition("\t")
            mode, kind, oid, size = description.split()
            path = prefix + name
            if reason := self._rules.against_path(path):
                self.omitted[path] = reason
            elif kind == "commit":
                if not self._survey(f"{path}/", oid):
                    self.omitted[path] = "submodule that is not checked out"
            elif reason := self._rules.against_size(int(size)) if size.isdigit() else _NOT_FETCHED:
                self.omitted[path] = reason
            else:
                self._committed.add(path)
                if self._on_disk.get(path) != (mode, oid):
                    differing[path] = Entry(mode, oid)
        self._differing.append((git, differing))
        return True

    def _edits(self, carried: Collection[str]) -> Iterator[Edit]:
        for path in self._on_disk.keys() - self._committed - set(carried):
            yield path, None
        for git, entries in self._differing:
            present = self._objects.blobs(self._on_disk[p] for p in entries if p in self._on_disk)
            contents = git.blobs(entry.id for entry in entries.values())
            for (path, entry), content in zip(entries.items(), contents, strict=True):
                on_disk = next(present).content if path in self._on_disk else b""
                if content is not None and entry.mode != SYMLINK:
                    content = self._as_checked_out(git, content, on_disk)
                if content is None:
                    self.omitted[path] = _NOT_FETCHED
                yield path, None if content is None else Blob(entry.mode, content)

    def _as_checked_out(self, git: Git, content: bytes, on_disk: bytes) -> bytes | None:
        """Does what LFS and line-ending conversion did to the user's copy, running neither."""
        if (pointer := _LFS_POINTER.fullmatch(content)) and content != on_disk:
            digest = pointer[1].decode()
            if hashlib.sha256(on_disk).hexdigest() == digest:
                return on_disk
            shared = self._root / (git.line("rev-parse", "--git-common-dir") or git.directory)
            stored = shared / "lfs/objects" / digest[:2] / digest[2:4] / digest
            if not stored.is_file() or self._rules.against_size(stored.stat().st_size):
                return None
            large = stored.read_bytes()
            return large if hashlib.sha256(large).hexdigest() == digest else None
        mostly_crlf = 2 * on_disk.count(b"\r\n") > on_disk.count(b"\n")
        if mostly_crlf and b"\r" not in content and b"\0" not in content:
            return content.replace(b"\n", b"\r\n")
        return content
