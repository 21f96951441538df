"""The command that makes a Python project's tables, where its test runner does not."""

import posixpath
import shlex
from collections.abc import Collection

from orchestrator.toolchains.folders import TreeFolder, join


def migration_command(project: TreeFolder, packages: Collection[str]) -> str | None:
    """From the repository's root. `packages` are the names of those that the project declares."""
    found = project.find("/alembic.ini", "/*/alembic.ini", "/*/*/alembic.ini")
    if not found:
        return None
    folder = posixpath.dirname(min(found, key=lambda path: (path.count("/"), path)))
    command = "python -m alembic upgrade head"
    if "flask-migrate" in packages and posixpath.basename(folder) == "migrations":
        folder, command = posixpath.dirname(folder), "python -m flask db upgrade"
    place = join(project.root, folder)
    return f"(cd {shlex.quote(f'./{place}')} && {command})" if place else command
