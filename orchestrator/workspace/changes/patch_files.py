"""Applying a patch file to a tree of the private store. All of it blocks."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from orchestrator.domain.errors import UsageError
from orchestrator.domain.trees import Omission, Snapshot
from orchestrator.workspace.changes.sides import SUBMODULE, Difference
from orchestrator.workspace.storage.entries import TreeEntry, is_safe
from orchestrator.workspace.storage.git import Git, GitFailed, split_records
from orchestrator.workspace.storage.objects import Edit
from orchestrator.workspace.trees import TreeStore
from orchestrator.workspace.withholding.exclusions import Limits, in_mib

_DELETED = "000000"
_GLOB_SIGN = re.compile(r"[][*?\\]")


class PatchDoesNotApply(UsageError):
    """Its message is git's own."""


def read_patch_file(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return read_patch(stream)
    except OSError as error:
        raise UsageError(
            f"The patch {path} cannot be read ({error.strerror}); check its path."
        ) from error


def read_patch(stream: BinaryIO) -> bytes:
    limit = Limits().patch_bytes
    content = stream.read(limit + 1)
    if len(content) > limit:
        raise UsageError(f"The patch is larger than {in_mib(limit)}; split it.")
    return content


def with_patch(store: TreeStore, base: Snapshot, patch: bytes) -> Difference:
    failures = []
    for spelling in dict.fromkeys(_spellings(patch)):
        try:
            return _apply(store, base, spelling)
        except PatchDoesNotApply as failure:
            failures.append(failure)
    raise failures[-1]


def _spellings(patch: bytes) -> Iterator[bytes]:
    """As it is, then without what an editor or PowerShell does to a file that it saves."""
    if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        patch = patch.decode("utf-16", errors="replace").encode()
    patch = patch.removeprefix(codecs.BOM_UTF8)
    # Git ends its own lines with LF. Read as it is, this would put CRLF into every new file.
    if not re.search(rb"^@@ .*\r$", patch, re.MULTILINE):
        yield patch if patch.endswith(b"\n") else patch + b"\n"
    else:
        yield patch.replace(b"\r\n", b"\n").removesuffix(b"\n") + b"\n"
        yield patch


def _apply(store: TreeStore, base: Snapshot, patch: bytes) -> Difference:
    files = store.objects.files(base.tree)
    omitted = {each.path: each.reason for each in base.omitted}
    with store.objects.scratch() as scratch:
        git = Git(store.objects.git.directory, None, {"GIT_INDEX_FILE": str(scratch / "index")})
        listed = split_records(
            git.run("apply", "--numstat", "-z", feed=[patch], accept=(0, 1, 128))
        )
        if not listed:
            raise UsageError(
                "The patch is empty, damaged or no unified diff; make it with `git diff --binary`."
            )
        untested = {
            path: reason
            for path in (record.split("\t", 2)[2] for record in listed)
            if path not in files and (reason := omitted.get(path) or _withheld(store, path))
        }
        excluded = ["--exclude=" + _GLOB_SIGN.sub(r"\\\g<0>", path) for path in untested]
        git.run("read-tree", base.tree)
        try:
            git.run("apply", "--cached", "--whitespace=nowarn", *excluded, feed=[patch])
        except GitFailed as failure:
            raise PatchDoesNotApply(failure.said) from failure
        records = git.records("diff-index", "--cached", "--raw", "-z", base.tree)
    edits: list[Edit] = []
    for description, path in zip(records[::2], records[1::2], strict=True):
        _, mode, _, object_id, _ = description.split()
        if mode == SUBMODULE:
            untested[path] = "submodule"
        else:
            edits.append((path, None if mode == _DELETED else TreeEntry(mode, object_id)))
    edits.sort(key=lambda edit: edit[1] is not None)  # a file may take a folder's place
    return Difference(
        base=base,
        tree=store.objects.write(base.tree, edits),
        untested=tuple(Omission(*each) for each in sorted(untested.items())),
    )


def _withheld(store: TreeStore, path: str) -> str | None:
    """A path that leaves the project is for git to refuse."""
    return store.rules.against_path(path) if is_safe(path) else None
