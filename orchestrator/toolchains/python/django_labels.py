"""What to name to Django's runner, which does not look into a folder that is no package."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from orchestrator.toolchains.base import Suite
from orchestrator.toolchains.folders import TreeFolder, within

_GIVES_TESTS = re.compile(r"def test|load_tests|^(from|import) .*tests\b", re.MULTILINE)
_RELATIVE_IMPORT = re.compile(r"^from \.", re.MULTILINE)
_BELOW_A_FOLDER = re.compile(r"\w[\w-]*(/[\w-]+)+")
_BEFORE_LABELS = " --noinput"
_OWN_RUNNER = re.compile(r"""TEST_RUNNER *= *(?![ ]|["']django\.test\.runner\.)""")


def labels_of_apps(start: TreeFolder, left_out: Sequence[str], settings: str) -> list[str]:
    """Empty unless all tests lie below one folder that the runner would pass over.

    `left_out` are folders of other projects, and `settings` is the text of the project's settings.
    """
    texts = {
        path: text
        for path in start.find("test*.py", "**/tests/__init__.py")
        if not any(within(path, folder) for folder in left_out)
        if _gives_tests(path, text := start.text(path), start)
    }
    apps = sorted({_outermost_package(path, start) for path in texts})
    folders = {*map(posixpath.dirname, apps)}
    if len(folders) != 1 or not all(map(_BELOW_A_FOLDER.fullmatch, apps)):
        return []
    if _OWN_RUNNER.search(settings):
        return []
    (folder,) = folders
    # From that folder, a relative import would load a model under another name than its app has.
    has_full_names = f"{folder.replace('/', '.')}." in settings
    if has_full_names and any(map(_RELATIVE_IMPORT.search, texts.values())):
        return ["-t", ".", *apps]
    return [folder]  # it also covers an app that a patch adds


def outdated_labels(before: Sequence[Suite], after: Sequence[Suite]) -> Iterator[str]:
    """A sentence for each suite that would get other labels with the patch."""
    commands = {(suite.folder, suite.command.partition(_BEFORE_LABELS)[0]) for suite in after}
    for suite in (each for each in before if each not in after):
        command, _, labels = suite.command.partition(_BEFORE_LABELS)
        if labels and (suite.folder, command) in commands:
            yield f"With it, `{suite.command}` may no longer run every test."


def with_labels_for(command: str, places: Sequence[str], start: TreeFolder) -> str:
    """That command for the runner, with just these files and folders."""
    labels = [_label(place, start) for place in places]
    # Such a package would otherwise be imported without the name of the folder around it.
    paths = [label for label in labels if "/" in label]
    is_nested = paths and all(start.has(f"{path}/__init__.py") for path in paths)
    unlabelled = "".join(command.partition(_BEFORE_LABELS)[:2])
    return f"{unlabelled}{' -t .' * bool(is_nested)} {shlex.join(labels)}"


def _label(place: str, start: TreeFolder) -> str:
    """The runner crashes on the dotted name of a folder whose outermost one is no package."""
    is_in_package = start.has(f"{place.partition('/')[0]}/__init__.py")
    if place != "." and (place.endswith(".py") or is_in_package):
        return place.removesuffix(".py").replace("/", ".")
    return place


def _gives_tests(path: str, text: str, start: TreeFolder) -> bool:
    """Not a file that lies in no package, which no such label would make the runner find."""
    folder = posixpath.dirname(path)
    if folder and not start.has(f"{folder}/__init__.py"):
        return False
    return bool(_GIVES_TESTS.search(text)) or ("import *" in text and "settings" not in path)


def _outermost_package(path: str, start: TreeFolder) -> str:
    """Empty for a file in `start` itself."""
    package = posixpath.dirname(path)
    while (above := posixpath.dirname(package)) and start.has(f"{above}/__init__.py"):
        package = above
    return package
