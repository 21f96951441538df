"""One suite for every engine. It knows an engine only as `sandbox/engine.py` describes it.

By default it runs on the machine's engine, and on a second one to which trees are copied.
CONFORMANCE_SANDBOX names another: it holds a configuration's `sandbox` section, such as
`{engines: ["ssh://builder"]}` or `{runtime: runsc}`.
"""

import os
import secrets

import anyio
import pytest
import yaml

from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.sandbox.images.catalogue import Recipe, ensure_image
from orchestrator.sandbox.spec import ContainerSpec
from tests.support.deploying import built
from tests.support.engines import second_engine, small_tree_store

_NAMED = os.environ.get("CONFORMANCE_SANDBOX")
_DEFAULTS = ["mounted", pytest.param("copied", marks=pytest.mark.slow)]


@pytest.fixture(scope="session", params=["named"] if _NAMED else _DEFAULTS)
def sandbox_settings(request, tmp_path_factory):
    """Makes the settings of the engine under test, with changes."""

    def given(section):
        return lambda **changes: SandboxSettings(**section | changes)

    if request.param == "copied":
        with second_engine(tmp_path_factory.getbasetemp(), [built("base")]) as second:
            yield given({"engines": [second.host]})
    else:
        yield given(yaml.safe_load(_NAMED or "{}"))


@pytest.fixture(scope="session")
def paths(tmp_path_factory):
    return Paths.under(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def base(sandbox_settings, paths):
    engine = EnginePool(sandbox_settings(), paths, Tenant("s", "o")).all[0]
    return ContainerSpec(anyio.run(ensure_image, engine, Recipe("base"), print))


@pytest.fixture
def store_id():
    return secrets.token_hex(8)


@pytest.fixture
def make_engine(sandbox_settings, paths, store_id):
    def make(owner="me", **changes):
        return EnginePool(sandbox_settings(**changes), paths, Tenant(store_id, owner)).all[0]

    return make


@pytest.fixture
def engine(make_engine):
    return make_engine()


@pytest.fixture
def on_gvisor(sandbox_settings):
    """Where it differs, docs/sandbox.md says so and a test of its own shows how."""
    return sandbox_settings().runtime == "runsc"


@pytest.fixture
def only_gvisor(on_gvisor):
    if not on_gvisor:
        pytest.skip("only gVisor does this")


@pytest.fixture
def not_gvisor(on_gvisor):
    if on_gvisor:
        pytest.skip("gVisor has a kernel of its own")


@pytest.fixture
def worktree(tmp_path):
    tree_store = small_tree_store(tmp_path)
    with tree_store.lease(tree_store.snapshot().tree, purpose="expert") as leased:
        yield leased
