"""Reading the version of a language that a project asks for."""

import re
from collections.abc import Iterable

from orchestrator.toolchains.folders import TreeFolder

_TERM = re.compile(r"([<>!]=?|[~^]|) *v?(\d[\d.]*)", re.ASCII)


def nearest_text(folder: TreeFolder, *names: str) -> str:
    """The first of these files in the folder, or else in the nearest folder above it."""
    levels = range(len(folder.root.split("/")) + 1 if folder.root else 1)
    texts = (folder.text("../" * level + name) for level in levels for name in names)
    return next(filter(None, texts), "")


def pinned(folder: TreeFolder, tool: str, *files: str) -> str:
    """The version in one of a version manager's `files`, or in .tool-versions."""
    own = re.search(r"^[ \t]*([^#\s]+)", nearest_text(folder, *files), re.MULTILINE)
    shared = nearest_text(folder, ".tool-versions")
    found = own or re.search(rf"^(?:{tool})[ \t]+([^#\s]+)", shared, re.MULTILINE)
    return found[1] if found else ""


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
