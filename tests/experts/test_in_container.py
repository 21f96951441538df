"""The loop over a real container, where the other tests use a folder."""

import uuid

import pytest

from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.demo.model_server import call, calls
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.sandbox.images.catalogue import Recipe, ensure_image
from orchestrator.sandbox.spec import ContainerSpec
from orchestrator.workspace.location import locate
from orchestrator.workspace.trees import TreeStore
from sandbox_tools.secret_files import SecretFiles
from tests.support.loops import FINISH, SandboxToolbox, delegate

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


async def test_a_failed_command_turns_finish_back_until_the_code_is_mended(root, tmp_path):
    check = call("run", command="python3 -Bc 'import calc; assert calc.add(2, 1) == 3'")
    search = call("content_search", pattern="a - b", glob="*.py")
    fix = call("edit_file", path="/workspace/calc.py", old="a - b", new="a + b")
    script = [calls(search, check, call("finish", summary="Early.")), calls(fix, check), FINISH]
    paths = Paths.under(tmp_path / "data")
    store = TreeStore(paths, locate(root), SecretFiles())
    engines = EnginePool(SandboxSettings(), paths, Tenant(uuid.uuid4().hex, "test"))
    try:
        engine = await engines.pick()
        spec = ContainerSpec(await ensure_image(engine, Recipe("python"), print))
        with store.lease(store.snapshot().tree, purpose="expert") as worktree:
            async with engine.open(spec, worktree) as sandbox:
                run = await delegate(root, script, toolbox=SandboxToolbox(lambda: sandbox, None))
            patched = worktree.capture().tree
    finally:
        await engines.aclose()

    found, failed, turned_back, _, passed = run.results
    assert found == "calc.py:2:     return a - b"
    assert "AssertionError" in failed and turned_back.startswith("Not finished")
    assert passed == "[exit code 0]" and run.report.summary == "All done."
    assert b"a + b" in store.view(patched).read("calc.py")
    assert "a - b" in (root / "calc.py").read_text()
