import secrets

import anyio
import pytest

from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.sandbox.docker.engine import Tenant
from orchestrator.sandbox.docker.engine_pool import EnginePool
from orchestrator.sandbox.images.catalogue import Recipe, ensure_image
from orchestrator.sandbox.spec import ContainerSpec
from orchestrator.workspace.location import locate
from orchestrator.workspace.trees import TreeStore
from sandbox_tools.secret_files import SecretFiles
from tests.support.engines import second_engine
from tests.support.projects import write_files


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
    root = write_files(tmp_path / "project", {"app.py": "answer = 41\n", "docs/a.md": "# A\n"})
    (root / "outward").symlink_to("../../../../elsewhere")
    return TreeStore(Paths.under(tmp_path / "data"), locate(root), SecretFiles())


@pytest.fixture
def worktree(tree_store):
    with tree_store.lease(tree_store.snapshot().tree, purpose="expert") as leased:
        yield leased
