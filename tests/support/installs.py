"""The installs that one test run shares, and their removal when it ends."""

import os
import secrets
from contextlib import closing, suppress

import docker

from orchestrator.sandbox.engine import STORE_LABEL

_VARIABLE = "GATE_TESTS_STORE"


def shared_store_id():
    """The same in every xdist worker, and another in each run, since runs may overlap."""
    return os.environ[_VARIABLE]


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # workers start later, and inherit it
        os.environ[_VARIABLE] = f"gate-tests-{secrets.token_hex(4)}"


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    with suppress(docker.errors.DockerException), closing(docker.from_env()) as client:
        for volume in client.volumes.list(filters={"label": f"{STORE_LABEL}={shared_store_id()}"}):
            with suppress(docker.errors.APIError):
                volume.remove()
