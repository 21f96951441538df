"""Locust's files hold no test. Importing one changes the sockets and threads of all others."""

import re
import shlex
from collections.abc import Iterator, Sequence

from orchestrator.toolchains.base import ProjectContext, Suite
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.python.layout import holds_tests

_LOCUST = re.compile(r"^(from|import) locust\b", re.MULTILINE)
_PYTEST = re.compile(r"^(from |import ([\w.]+, *)*)pytest", re.MULTILINE)


def is_only_for_locust(folder: TreeFolder, path: str) -> bool:
    return bool(_LOCUST.search(folder.text(path))) and not _may_hold_tests(folder, path)


def uncollected_new_tests(site: ProjectContext, suites: Sequence[Suite]) -> Iterator[str]:
    """A sentence for each of those files that the patch adds tests to."""
    for suite in suites:
        options = (word for word in shlex.split(suite.command) if word.startswith("--ignore="))
        for path in (join(suite.folder, option.removeprefix("--ignore=")) for option in options):
            if is_only_for_locust(site.base, path) and _may_hold_tests(site.patched, path):
                yield f"Its tests in {path} did not run, since that file is Locust's."


def _may_hold_tests(folder: TreeFolder, path: str) -> bool:
    return holds_tests(folder.read(path)) or bool(_PYTEST.search(folder.text(path)))
