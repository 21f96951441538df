"""What to name to Django's runner, which does not look into a folder that is no package."""

import posixpath
from collections.abc import Sequence

from orchestrator.toolchains.folders import TreeFolder, decode


def labels_for_unfound_tests(start: TreeFolder, settings: str) -> list[str]:
    """Empty if the runner finds any test by itself. `settings` is the text of the project's."""
    files = start.read_each(start.find("test*.py"))
    tops = {_top_package(path, start) for path, text in files if "def test" in decode(text)}
    packages = sorted(top for top in tops if top is not None)
    if not all("/" in package for package in packages):
        return []
    # Django refuses a model that is imported under another name than its app has.
    has_full_names = any(package.replace("/", ".") in settings for package in packages)
    return [*packages, *(("-t", ".") if has_full_names else ())]


def has_labels(words: Sequence[str]) -> bool:
    """`words` are those after `test`."""
    return any(not word.startswith("-") and not word.isdigit() for word in words)


def _top_package(path: str, start: TreeFolder) -> str | None:
    """The outermost package that holds the file. Empty in `start` itself, None in no package."""
    folder, top = posixpath.dirname(path), None
    if not folder:
        return ""
    while folder and start.has(f"{folder}/__init__.py"):
        folder, top = posixpath.dirname(folder), folder
    return top
