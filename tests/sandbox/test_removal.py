"""Waiting for the engine to remove a container."""

import threading

import docker
import pytest

from orchestrator.sandbox.docker.client import wait_for_removal

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


async def test_the_wait_ends_with_the_removal_or_at_its_limit_and_is_no_error(base):
    with docker.from_env().api as api:
        container = api.create_container(base.image, "true", network_disabled=True)["Id"]
        removal = threading.Timer(0.2, api.remove_container, [container])

        assert not wait_for_removal(api, container, 0.1)
        removal.start()
        assert wait_for_removal(api, container, 60)
        removal.join()
        assert wait_for_removal(api, container, 0)
