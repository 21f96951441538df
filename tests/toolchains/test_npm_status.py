"""An install that npm gave up is no success, whatever its exit status."""

import subprocess

import pytest

from orchestrator.toolchains.node.install import NPM_HAS_FINISHED
from tests.support.projects import write_files
from tests.support.trees import plan


@pytest.mark.parametrize(
    ("log", "status"),
    [("412 error Exit handler never called!", 1), ("412 info ok", 0), (None, 0)],
)
def test_its_log_decides(tmp_path, log, status):
    write_files(tmp_path, {"_logs/debug-0.log": log} if log else {})
    env = {"npm_config_cache": str(tmp_path)}
    fetch = plan({"package.json": '{"dependencies": {"a": "1"}}'}).install.steps[0]

    assert f" && {NPM_HAS_FINISHED} && " in fetch.command and env.keys() <= fetch.env.keys()
    assert subprocess.run(["/bin/sh", "-c", NPM_HAS_FINISHED], env=env).returncode == status
