"""Which entries of `python_skip_tests` hold for one verdict. Pure.

None may hide a test that the caller names or that the patch adds.
"""

import re
from collections.abc import Collection, Sequence

from orchestrator.toolchains.folders import join, within


def still_skipped(
    entries: Sequence[str], changed: Sequence[str], named: Sequence[str], files: Collection[str]
) -> tuple[str, ...]:
    """`named` holds tests as a person writes them. `files` are those of the base."""
    return tuple(
        entry
        for entry in entries
        if _is_one_function(entry) or not any(within(path, _path_of(entry)) for path in changed)
        if not any(_may_hide(entry, test.strip(), files) for test in named)
    )


def _may_hide(entry: str, test: str, files: Collection[str]) -> bool:
    if (path := join(_path_of(test))) in files:
        own, other = (each.partition("::")[2].partition("[")[0] for each in (entry, test))
        return within(path, _path_of(entry)) and (own in other or other in own)
    # A bare or dotted name may be that of any test in a class, a file or a folder.
    return not _is_one_function(entry) or _words_of(test.partition("[")[0]) <= _words_of(entry)


def _words_of(test: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", test.lower()))


def _path_of(test: str) -> str:
    return test.partition("::")[0]


def _is_one_function(entry: str) -> bool:
    return "::" in entry and entry.partition("[")[0].rpartition("::")[2].startswith("test")
