"""LCOV and Cobertura, which most coverage tools can write. Pure."""

import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.coverage.tool import ANY_TEST, Hit
from orchestrator.toolchains.folders import TreeFolder, join

_COUNT = re.compile(r"DA:(\d{1,9}),(\d+)")


def read_report(text: str, tree: TreeFolder, folder: str = "") -> Iterator[Hit]:
    """Either format. `folder` is where the report lies."""
    if text.lstrip().startswith("<"):
        return _read_cobertura(text, tree, folder)
    return read_lcov(text, tree, folder)


def read_lcov(
    text: str, tree: TreeFolder, folder: str = "", scope: str = ANY_TEST
) -> Iterator[Hit]:
    path = None
    for line in text.splitlines():
        if line.startswith("SF:"):
            path = _locate(line[3:].strip(), [], tree, folder)
        elif path and (count := _COUNT.match(line)):
            yield path, int(count[1]), scope if count[2].strip("0") else None


def _read_cobertura(text: str, tree: TreeFolder, folder: str) -> Iterator[Hit]:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError):
        return
    sources = [(each.text or "").strip() for each in root.iter("source")]
    for entry in root.iter("class"):
        if path := _locate(entry.get("filename", ""), sources, tree, folder):
            for line in entry.iter("line"):
                if count := _COUNT.match(f"DA:{line.get('number')},{line.get('hits')}"):
                    yield path, int(count[1]), ANY_TEST if count[2].strip("0") else None


def _locate(name: str, sources: Sequence[str], tree: TreeFolder, folder: str) -> str | None:
    """A relative name starts at a source folder, or at a folder above the report."""
    pieces = folder.split("/") if folder else []
    above = ["/".join(pieces[:length]) for length in range(len(pieces), -1, -1)]
    for start in (*sources, *above):
        if tree.has(path := join(start, name).removeprefix(f"{WORKSPACE}/")):
            return path
    endings = [path for path in tree.paths if path.endswith(f"/{name}")]
    return endings[0] if len(endings) == 1 else None
