"""Telling whether the content of a deleted file went to another path. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

# What is packed cannot be compared, so an archive may hold any of the deleted files.
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z")


class DeletedFiles:
    """The content of deleted files, indexed so that each possible destination is read once."""

    def __init__(self, files: Iterable[tuple[str, bytes]]) -> None:
        self._line_counts: dict[str, int] = {}
        self._paths_by_line: dict[int, list[str]] = defaultdict(list)
        for path, content in files:
            lines = _lines(path, content)
            self._line_counts[path] = len(lines)
            for line in lines:
                self._paths_by_line[line].append(path)

    def found_in(self, path: str, content: bytes, share: float) -> set[str]:
        """Those of which this file holds at least that share of the lines."""
        shared = Counter(
            deleted
            for line in _lines(path, content)
            for deleted in self._paths_by_line.get(line, ())
        )
        return {gone for gone, count in shared.items() if count >= share * self._line_counts[gone]}


def moved_out(
    deleted: Mapping[str, bytes],
    kept: Iterable[tuple[str, bytes]],
    left_out: Iterable[tuple[str, bytes]],
) -> dict[str, str]:
    """For each deleted file whose content went to a path that is left out, that path.

    A file may be edited as it is moved, so half of its lines are enough to know it by.
    """
    index = DeletedFiles(deleted.items())
    # A rename within the patch is no loss, even if a build left another copy.
    renamed = {gone for path, content in kept for gone in index.found_in(path, content, 0.9)}
    destinations: dict[str, str] = {}
    for path, content in left_out:
        is_archive = path.lower().endswith(_ARCHIVES)
        found = set(deleted) if is_archive else index.found_in(path, content, 0.5)
        for gone in found - renamed:
            destinations.setdefault(gone, path)
    return destinations


def _lines(path: str, content: bytes) -> set[int]:
    """A blank file has nothing but its name to be known by."""
    lines = {hash(line) for line in map(bytes.strip, content.splitlines()) if line}
    return lines or {hash(PurePosixPath(path).name)}
