import secrets

import anyio
import pytest

from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.sandbox.images.catalogue import Recipe, ensure_image
from orchestrator.sandbox.spec import ContainerSpec
from tests.support.engines import second_engine, small_tree_store


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    engines = EnginePool(
        SandboxSettings(), Paths.under(tmp_path_factory.mktemp("data")), Tenant("s", "o")
    )
    return ContainerSpec(anyio.run(ensure_image, engines.all[0], Recipe("base"), print))


@pytest.fixture(scope="session")
def remote(base, tmp_path_factory):
    with second_engine(tmp_path_factory.getbasetemp(), [base.image]) as engine:
        yield engine


@pytest.fixture
def store_id():
    return secrets.token_hex(8)


@pytest.fixture
def make_engines(tmp_path, store_id):
    def make(owner="me", **settings):
        return EnginePool(
            SandboxSettings(**settings), Paths.under(tmp_path / "data"), Tenant(store_id, owner)
        )

    return make


@pytest.fixture
def local(make_engines):
    return make_engines().all[0]


@pytest.fixture
def tree_store(tmp_path):
    return small_tree_store(tmp_path)


@pytest.fixture
def worktree(tree_store):
    with tree_store.lease(tree_store.snapshot().tree, purpose="expert") as leased:
        yield leased
