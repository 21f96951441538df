"""Reading the version of a language that a project asks for."""

import re
from collections.abc import Iterable, Sequence

from orchestrator.toolchains.folders import TreeFolder

_TERM = re.compile(r"([<>!]=?|[~^]|) *v?(\d[\d.]*)", re.ASCII)
_TOOLCHAINS = {"nodejs": "node", "golang": "go", "java": "jvm"}
_SERIES: dict[str, tuple[tuple[int, ...], ...]] = {
    "python": ((3, 11), (3, 7), (3, 14)),
    "node": ((24,), (16,), (99,)),
    "jvm": ((21,), (8,), (99,)),
    "dotnet": ((8,), (6,), (99,)),
    "ruby": ((3, 1), (3, 0), (9, 9)),
    "elixir": ((), (1, 14), (9, 9)),
    "go": ((), (1, 18), (9, 9)),
    "rust": ((), (1, 70), (9, 9)),
}
"""Our default, if it is not the newest; then the oldest and the newest series worth a try."""


def nearest_text(folder: TreeFolder, *names: str) -> str:
    """The first of these files in the folder, or else in the nearest folder above it."""
    levels = range(len(folder.root.split("/")) + 1 if folder.root else 1)
    texts = (folder.text("../" * level + name) for level in levels for name in names)
    return next(filter(None, texts), "")


def pinned(folder: TreeFolder, tool: str, *files: str) -> str:
    """The user's choice, one of a version manager's `files`, .tool-versions, or the CI's version.

    `tool` holds the names that .tool-versions may use, with `|` between them.
    """
    toolchain = _TOOLCHAINS.get(tool.partition("|")[0], tool.partition("|")[0])
    if chosen := folder.versions.chosen.get(toolchain):
        return chosen
    own = re.search(r"^[ \t]*([^#\s]+)", nearest_text(folder, *files), re.MULTILINE)
    shared = nearest_text(folder, ".tool-versions")
    if found := own or re.search(rf"^(?:{tool})[ \t]+([^#\s]+)", shared, re.MULTILINE):
        return found[1]
    if tested := folder.versions.tested.get(toolchain, ""):
        folder.versions.taken_from_ci.add(toolchain)
    return tested


def version_from_ci(toolchain: str, tested: Sequence[str]) -> str | None:
    """Of the versions that a CI tests, the one to use. None if our default will do."""
    default, oldest, newest = _SERIES.get(toolchain, ((), (), ()))
    found = [
        re.match(r"v?\d+(\.\d+)*(?![\d.]*(t\b|-dev|-?rc|-beta|-alpha))", each) for each in tested
    ]
    series = {numbers(each[0])[: len(oldest)] for each in found if each}
    moves = any(re.fullmatch(r"stable|latest|current|lts.*|\*|3(\.x)?", each) for each in tested)
    usable = [each for each in series if len(each) == len(oldest) and oldest <= each <= newest]
    if moves or default in series:
        return None
    if not usable:
        is_older = toolchain == "python" and (3, 0) < max(map(numbers, tested), default=()) < oldest
        return dotted(oldest) if is_older else None
    newer = [each for each in usable if default and each > default]
    return dotted(min(newer) if newer else max(usable))


def numbers(text: str) -> tuple[int, ...]:
    """Those of the first version in `text`."""
    found = re.search(r"\d{1,4}(\.\d{1,4}){0,2}", text, re.ASCII)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: Iterable[int]) -> str:
    return ".".join(map(str, version))


def allows_series(constraint: str, series: tuple[int, int]) -> bool:
    """Whether a Composer constraint, such as `^7.4 || 8.1.*`, allows a minor version."""
    spans = re.sub(r"(\S+) +- +(\S+)", r">=\1 <=\2", constraint)
    return any(
        all(_term_allows(sign, numbers(version), series) for sign, version in _TERM.findall(each))
        for each in re.split(r"\|+", spans)
    )


def _term_allows(sign: str, version: tuple[int, ...], series: tuple[int, int]) -> bool:
    named, ours = version[:2], series[: len(version)]
    if sign in (">", ">="):
        return series >= named
    if sign == "<":
        return (*series, 0) < (*version, 0, 0)[:3]
    if sign == "<=":
        return ours <= named
    if sign == "^" or (sign == "~" and not version[2:]):
        return series[0] == version[0] and series >= named
    return sign == "!=" or ours == named
