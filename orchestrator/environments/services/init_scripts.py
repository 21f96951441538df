"""The scripts that a database's official image would run on its first start. Pure."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from orchestrator.toolchains.folders import TreeFolder, join, relative, within

_INIT_FOLDER = "/docker-entrypoint-initdb.d"
_COPIES_INIT_SCRIPTS = re.compile(
    rf"^(?:COPY|ADD) (?!.*--from)(.{{1,500}}) ({_INIT_FOLDER}\S*)[ \t\r]*$", re.MULTILINE
)


def copies_in(dockerfile: str, context: str) -> Iterator[tuple[str, str]]:
    """The source and the target of each copy into the image's folder of scripts."""
    for sources, target in _COPIES_INIT_SCRIPTS.findall(dockerfile):
        words = (word for word in sources.split() if not word.startswith("--"))
        yield from ((join(context, word.lstrip("/")), target) for word in words)


def init_scripts(given: Iterable[tuple[str, str]], top: TreeFolder) -> list[str]:
    """`given` holds the source and the target of each copy and volume.

    Only files of the snapshot can be named, so no volume reaches anything on the host.
    """
    by_name = {
        name: path
        for source, target in given
        if source and within(join(target), _INIT_FOLDER)
        for name, path in _named(source, relative(join(target), _INIT_FOLDER), top)
    }
    # An image runs them by their names there, and looks into no subfolder.
    return [by_name[name] for name in sorted(by_name) if re.fullmatch(r"[^/]*\.(sql|sh)", name)]


def _named(source: str, renamed: str, top: TreeFolder) -> Iterator[tuple[str, str]]:
    """Each script of `source`, after its name in the image."""
    for path in top.find("*.sql", "*.sh"):
        if path == source or (not renamed and _is_among(path, source)):
            yield renamed or posixpath.basename(path), path


def _is_among(path: str, source: str) -> bool:
    """Whether it lies right in that folder, or matches that pattern."""
    is_match = path.count("/") == source.count("/") and fnmatchcase(path, source)
    return is_match or posixpath.dirname(path) == source
