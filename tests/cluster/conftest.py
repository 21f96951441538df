"""What only a cluster shows. `make test-cluster` starts one, and without it these are left out."""

import os
import secrets

import pytest

from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.sandbox.images.catalogue import Recipe, recipe_build
from orchestrator.sandbox.spec import ContainerSpec
from tests.cluster.local.cluster import LocalCluster

collect_ignore_glob = [] if "TEST_CLUSTER" in os.environ else ["test_*.py"]


@pytest.fixture(scope="session")
def cluster():
    return LocalCluster(os.environ["TEST_CLUSTER"])


@pytest.fixture(scope="session")
def base():
    return ContainerSpec(recipe_build(Recipe("base"), SandboxSettings()).tag)


@pytest.fixture
def make_engine(cluster):
    """All share a data directory, and so the record that the namespace is offline."""
    tenant, paths = Tenant(secrets.token_hex(8), "me"), Paths.under(cluster.folder / "data")

    def make(*, engines=(), **changes):
        settings = SandboxSettings(**cluster.section(**changes), engines=engines)
        return EnginePool(settings, paths, tenant).all[0]

    return make
