"""Locust's files hold no test. Importing one changes the sockets and threads of all others."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.toolchains.base import ProjectContext, Suite
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.python.layout import holds_tests
from orchestrator.toolchains.shell import ignored_paths

_LOCUST = re.compile(r"^(from|import) locust\b", re.MULTILINE)
_PYTEST = re.compile(r"^(from |import ([\w.]+, *)*)pytest", re.MULTILINE)


def is_only_for_locust(folder: TreeFolder, path: str) -> bool:
    return bool(_LOCUST.search(folder.text(path))) and not _may_hold_tests(folder, path)


def uncollected_new_tests(site: ProjectContext, suites: Sequence[Suite]) -> Iterator[str]:
    """A sentence for each of those files that the patch adds tests to."""
    for suite in suites:
        for path in ignored_paths(suite.command, suite.folder):
            if is_only_for_locust(site.base, path) and _may_hold_tests(site.patched, path):
                yield f"Its tests in {path} did not run, since that file is Locust's."


def _may_hold_tests(folder: TreeFolder, path: str) -> bool:
    return holds_tests(folder.read(path)) or bool(_PYTEST.search(folder.text(path)))
