"""The commands that prepare a project's tests."""

import pytest

from orchestrator.environments.repairs.steps import migration_command
from orchestrator.toolchains.folders import TreeFolder
from tests.support.trees import MemoryTree

UPGRADE = "python -m alembic upgrade head"


@pytest.mark.parametrize(
    ("settings", "scripts", "command"),
    [
        ("alembic.ini", "shop/migrations", UPGRADE),
        ("shop/alembic.ini", "migrations", f"(cd ./shop && {UPGRADE})"),
        ("shop/alembic.ini", "%(here)s/migrations", f"(cd ./shop && {UPGRADE})"),
        (
            "conf/alembic.ini",
            "shop/migrations",
            "python -m alembic --config=conf/alembic.ini upgrade head",
        ),
        (
            "shop/migrations/alembic.ini",
            "migrations",
            "(cd ./shop && python -m alembic --config=migrations/alembic.ini upgrade head)",
        ),
    ],
)
def test_alembic_starts_where_it_finds_its_scripts(settings, scripts, command):
    files = {settings: f"[alembic]\nscript_location = {scripts}\n", "shop/migrations/env.py": ""}

    assert migration_command(TreeFolder(MemoryTree(files)), ()) == command
