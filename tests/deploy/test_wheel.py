"""The product as users install it: an isolated tool, far from any checkout."""

import json
import os
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.deploying import STORE_ID, remove_volumes

pytestmark = pytest.mark.slow

UV = Path(sys.executable).with_name("uv")
_SHIPPED_AS = {
    "orchestrator": "orchestrator",
    "sandbox_tools": "sandbox_tools",
    "images": "orchestrator/sandbox/images/dockerfiles",
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    """Built by way of the source distribution, which is thereby tested too."""
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, checkout)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url(checkout):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "-n", "-m", "Everything"]):
        run(*git, *step, cwd=checkout)
    return f"git+{checkout.as_uri()}"


def test_the_wheel_holds_every_file_of_the_product(wheel, checkout):
    expected = {
        f"{target}/{path.relative_to(checkout / source)}"
        for source, target in _SHIPPED_AS.items()
        for path in (checkout / source).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert expected - set(archive.namelist()) == set()


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_installed_tool_runs_the_demo(source, request, checkout, tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env |= {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    folders = env["PATH"].split(os.pathsep)
    env["PATH"] = os.pathsep.join(folder for folder in folders if Path(folder) != UV.parent)
    options = ["--python", sys.executable, "--constraints", checkout / "constraints.txt"]
    run(UV, "tool", "install", *options, request.getfixturevalue(source), env=env, cwd=tmp_path)
    try:
        printed = run(tmp_path / "bin/expert-council", "demo", "--json", env=env, cwd=tmp_path)
    finally:
        for file in Path(env["EXPERT_COUNCIL_DATA_DIR"]).rglob("council.db"):
            with closing(sqlite3.connect(file)) as database:
                remove_volumes(database.execute(STORE_ID).fetchone()[0])
    assert json.loads(printed)["gate"]["verdict"] == "proven"
    assert "--max-models" in run(tmp_path / "bin/ai-council", "--help", env=env, cwd=tmp_path)
