"""What to name to Django's runner, which does not look into a folder that is no package."""

import posixpath
import re
from collections.abc import Sequence

from orchestrator.toolchains.folders import TreeFolder

_GIVES_TESTS = re.compile(r"def test|load_tests|import \*|^(from|import) .*tests\b", re.MULTILINE)
_RELATIVE_IMPORT = re.compile(r"^from \.", re.MULTILINE)


def folder_of_apps(start: TreeFolder, tests: Sequence[str], settings: str) -> str | None:
    """The one folder below which all tests lie, if the runner would find none by itself.

    The apps in it are not named, since a patch may add one. `tests` are the paths of the test
    files from `start`, and `settings` is the text of the project's settings.
    """
    texts = {path: start.text(path) for path in tests}
    texts = {path: text for path, text in texts.items() if _GIVES_TESTS.search(text)}
    folders = {_first_folder_that_is_no_package(path, start) for path in texts}
    if len(folders) != 1 or "TEST_RUNNER" in settings:
        return None
    (folder,) = folders
    # A relative import would load a model under another name than its app has.
    has_full_names = f"{folder.replace('/', '.')}." in settings
    if has_full_names and any(map(_RELATIVE_IMPORT.search, texts.values())):
        return None
    are_in_packages = all(posixpath.dirname(path) != folder for path in texts)
    return folder if are_in_packages and re.fullmatch(r"\w[\w/-]*", folder) else None


def _first_folder_that_is_no_package(path: str, start: TreeFolder) -> str:
    """On the way up from the file. Empty if the runner gets to the file from `start`."""
    folder = posixpath.dirname(path)
    while folder and start.has(f"{folder}/__init__.py"):
        folder = posixpath.dirname(folder)
    return folder
