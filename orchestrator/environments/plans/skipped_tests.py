"""Which entries of `python_skip_tests` hold for one verdict. Pure.

None may hide a test that the caller names or that the patch adds.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from orchestrator.support.text import listing
from orchestrator.toolchains.folders import join, within
from orchestrator.workspace.storage.entries import folders_of


def still_skipped(
    entries: Sequence[str], changed: Sequence[str], named: Sequence[str], files: Collection[str]
) -> tuple[str, ...]:
    """`named` holds tests as a person writes them. `files` are those of the base."""
    return tuple(
        entry
        for entry in entries
        if not any(within(path, path_of(entry)) for path in changed)
        if not any(_may_hide(entry, test.strip(), files) for test in named)
    )


def remarks_on(
    entries: Sequence[str], skipped: Sequence[str], files: Collection[str]
) -> Iterator[str]:
    """For a result. `skipped` are those of the `entries` that still hold."""
    absent = absent_entries(entries, files)
    if left_out := [entry for entry in skipped if entry not in absent]:
        yield f"`python_skip_tests` leaves out {listing(left_out, 3)}."
    if run := [entry for entry in entries if entry not in skipped and entry not in absent]:
        why = "since the patch changes a file there or the check may name a test there"
        yield f"`python_skip_tests` does not hold for {listing(run, 3)}, {why}."


def absent_entries(entries: Sequence[str], files: Collection[str]) -> list[str]:
    if not entries:
        return []
    places = {*files, *folders_of(files)}
    return [entry for entry in entries if path_of(entry) not in places]


def _may_hide(entry: str, test: str, files: Collection[str]) -> bool:
    if (path := join(path_of(test))).endswith(".py"):
        meant = [path, *(file for file in files if file.endswith(f"/{path}"))]
        is_in_entry = any(within(each, path_of(entry)) for each in meant)
        own, other = _words_of_name(entry), _words_of_name(test)
        return is_in_entry and (own <= other or other <= own)
    # A bare or dotted name may be that of any test in a class, a file or a folder.
    return not _is_one_function(entry) or _words_of(test.partition("[")[0]) <= _words_of(entry)


def _words_of_name(test: str) -> set[str]:
    """Without its file and its parameters."""
    return _words_of(test.partition("::")[2].partition("[")[0])


def _words_of(test: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", test.lower()))


def path_of(test: str) -> str:
    return test.partition("::")[0]


def _is_one_function(entry: str) -> bool:
    return "::" in entry and entry.partition("[")[0].rpartition("::")[2].startswith("test")
