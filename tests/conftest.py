import os

import pytest

from orchestrator.providers.vendors import VENDORS

pytest_plugins = ["tests.support.installs", "tests.support.product", "tests.support.services"]

_AMBIENT_PREFIXES = ("EXPERT_COUNCIL_", "AI_COUNCIL_", "OPENAI_", "CLAUDE_CODE_", "TMUX")
_ADDRESSES = tuple(name for vendor in VENDORS.values() for name in vendor.address_variables)
_MAY_USE_DOCKER = {"docker", "end_to_end", "languages", "slow"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"product", "shared_product", "user"} & set(item.fixturenames):
            item.add_marker(pytest.mark.end_to_end)
        if any(item.iter_markers("slow")) or any(item.iter_markers("languages")):
            item.add_marker(pytest.mark.timeout(1_800))


@pytest.fixture(autouse=True)
def _docker_only_if_marked(request, tmp_path_factory, monkeypatch):
    """So that `make test-quick` passes on a machine without it."""
    if _MAY_USE_DOCKER.isdisjoint(marker.name for marker in request.node.iter_markers()):
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path_factory.getbasetemp()}/no-engine")


@pytest.fixture(autouse=True)
def isolated_user(tmp_path_factory, monkeypatch):
    """No test sees the developer's keys, configuration or state."""
    for name in list(os.environ):
        if name.startswith(_AMBIENT_PREFIXES) or name.endswith(("_API_KEY", *_ADDRESSES)):
            monkeypatch.delenv(name)
    # Discovery then contacts no vendor and no default local port, only what a test names.
    monkeypatch.setenv("EXPERT_COUNCIL_BUILT_IN_ADDRESSES", "off")
    # Its runs would add seconds to every verdict, so only its own tests turn it on.
    monkeypatch.setenv("AI_COUNCIL_LINE_EVIDENCE", '{"enabled": false}')
    # Otherwise each of the hundreds of processes that the tests start compiles the product again.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    user = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("EXPERT_COUNCIL_DATA_DIR", str(user / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(user / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(user / "state"))


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
