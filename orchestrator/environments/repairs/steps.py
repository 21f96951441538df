"""Commands that prepare a project's tests, where its test runner does not."""

import posixpath
import shlex
from collections.abc import Collection, Sequence

from orchestrator.environments.plans.project_plan import Subproject
from orchestrator.toolchains.folders import TreeFolder, join, relative
from orchestrator.toolchains.manifests import dig, read_ini, read_json
from orchestrator.toolchains.shell import in_folder
from orchestrator.workspace.storage.entries import parents


def migration_command(project: TreeFolder, packages: Collection[str]) -> str | None:
    """From the repository's root. `packages` are the names of those that the project declares."""
    found = project.find("/alembic.ini", "/*/alembic.ini", "/*/*/alembic.ini")
    if not found:
        return None
    settings = min(found, key=lambda path: (path.count("/"), path))
    folder, command = posixpath.dirname(settings), "python -m alembic upgrade head"
    if "flask-migrate" in packages and posixpath.basename(folder) == "migrations":
        folder, command = posixpath.dirname(folder), "python -m flask db upgrade"
    elif (start := _where_alembic_starts(project, settings)) != folder:
        option = shlex.quote(f"--config={relative(settings, start)}")
        folder, command = start, f"python -m alembic {option} upgrade head"
    return in_folder(join(project.root, folder), command)


def _where_alembic_starts(project: TreeFolder, settings: str) -> str:
    """It looks for the scripts from its working folder, which need not be that of its settings."""
    scripts = read_ini(project.text(settings)).get("alembic", {}).get("script_location", "")
    folders = sorted({"", *parents(settings)}, key=len, reverse=True)
    return next((f for f in folders if project.has(join(f, scripts, "env.py"))), folders[0])


def asset_build_command(top: TreeFolder, parts: Sequence[Subproject]) -> str | None:
    """From the repository's root."""
    for part in (each for each in parts if each.name == "node"):
        if dig(read_json(top.text(join(part.root, "package.json"))), "scripts", "build"):
            return in_folder(part.root, f"{part.plan.manager} run build")
    return None
