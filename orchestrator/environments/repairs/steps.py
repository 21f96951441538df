"""Commands that prepare a project's tests, where its test runner does not."""

import posixpath
from collections.abc import Collection, Sequence

from orchestrator.environments.plans.project_plan import Subproject
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.manifests import dig, read_json
from orchestrator.toolchains.shell import in_folder


def migration_command(project: TreeFolder, packages: Collection[str]) -> str | None:
    """From the repository's root. `packages` are the names of those that the project declares."""
    found = project.find("/alembic.ini", "/*/alembic.ini", "/*/*/alembic.ini")
    if not found:
        return None
    folder = posixpath.dirname(min(found, key=lambda path: (path.count("/"), path)))
    command = "python -m alembic upgrade head"
    if "flask-migrate" in packages and posixpath.basename(folder) == "migrations":
        folder, command = posixpath.dirname(folder), "python -m flask db upgrade"
    return in_folder(join(project.root, folder), command)


def asset_build_command(top: TreeFolder, parts: Sequence[Subproject]) -> str | None:
    """From the repository's root."""
    for part in (each for each in parts if each.name == "node"):
        if dig(read_json(top.text(join(part.root, "package.json"))), "scripts", "build"):
            return in_folder(part.root, f"{part.plan.manager} run build")
    return None
