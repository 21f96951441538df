"""compose.yaml as the manual has a user run it: the demo profile, from a clone."""

import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

import docker
import httpx2
import pytest
from pytest_docker.plugin import DockerComposeExecutor, get_docker_services

from orchestrator.demo.scenario import SAMPLE, TASK
from orchestrator.sandbox.engine import STORE_LABEL
from tests.support.deploying import STORE_ID, TOKEN, Remote, built, remove_volumes
from tests.support.product import eventually

pytestmark = pytest.mark.slow

# The server is root, so the files must belong to somebody else for their owner to be tested.
OWNER = (os.getuid(), os.getgid()) if os.getuid() else (4321, 4321)


@dataclass
class Deployment:
    compose: DockerComposeExecutor
    engine: docker.DockerClient
    project: Path

    @property
    def server(self):
        printed = self.compose.execute("ps -q council", ignore_stderr=True)
        return self.engine.containers.get(printed.decode().strip())

    def connect(self):
        (published,) = self.server.ports["8765/tcp"]
        remote = Remote(f"http://{published['HostIp']}:{published['HostPort']}")
        eventually(remote.is_healthy, 120)
        return remote

    def store_id(self):
        database = "sqlite3.connect('/var/lib/expert-council/council.db')"
        code = f"import sqlite3; print({database}.execute({STORE_ID!r}).fetchone()[0])"
        done = self.server.exec_run(["python", "-c", code])
        assert done.exit_code == 0, done.output
        return done.output.decode().strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def docker_compose_command():
    has_plugin = subprocess.run(["docker", "compose", "version"], capture_output=True)
    return "docker compose" if has_plugin.returncode == 0 else "docker-compose"


@pytest.fixture
def deployment(checkout, tmp_path, docker_compose_command, monkeypatch):
    project = shutil.copytree(SAMPLE, tmp_path / "my projects" / "bills")
    subprocess.run(["git", "init", "--quiet", project], check=True)
    for path in (project, *project.rglob("*")):
        os.chown(path, *OWNER)
    if bundle := os.environ.get("SSL_CERT_FILE"):
        shutil.copy(bundle, checkout / "deploy/certificates/host.pem")
    built("python")
    variables = {
        "HTTP_TOKEN": TOKEN,
        "PROJECTS": str(project.parent),
        "CONFIG_DIR": "./deploy/demo",
        "BASE_IMAGE": built("base"),
        "PUBLISH": "127.0.0.1:0",
        "PAGE_PORT": str(free_port()),
    }
    if os.environ.get("DOCKER_HOST", "").startswith("unix://"):
        variables["ENGINE_SOCKET"] = os.environ["DOCKER_HOST"].removeprefix("unix://")
    for name, value in variables.items():
        monkeypatch.setenv(f"EXPERT_COUNCIL_{name}", value)

    name = f"counciltest{uuid.uuid4().hex[:8]}"
    stack = (f"{docker_compose_command} --profile demo", [checkout / "compose.yaml"], name)
    compose = DockerComposeExecutor(*stack)
    with closing(docker.from_env()) as engine:
        # `up` is inside the block, so that one that fails half-way is taken down too.
        with get_docker_services(*stack, [], "down --volumes --rmi local"):
            compose.execute("up --build --detach")
            yield Deployment(compose, engine, project)
        ours = {"label": f"com.docker.compose.project={name}"}
        assert not engine.containers.list(all=True, filters=ours)
        assert not engine.volumes.list(filters=ours) + engine.networks.list(filters=ours)
        assert not engine.images.list(f"{name}*")


def watch_mounts(engine, store_id, seen):
    """Notes what each sibling mounts, for as long as the returned stream is open."""
    created = engine.events(
        since=int(time.time()),
        filters={"event": "create", "type": "container", "label": f"{STORE_LABEL}={store_id}"},
        decode=True,
    )

    def note():
        with closing(docker.from_env()) as client:
            for event in created:
                with suppress(docker.errors.NotFound):
                    seen.append(client.api.inspect_container(event["Actor"]["ID"])["Mounts"])

    Thread(target=note, daemon=True).start()
    return closing(created)


def test_a_task_goes_through_siblings_to_a_verdict_and_an_apply(deployment, request):
    remote, project, engine = deployment.connect(), deployment.project, deployment.engine
    store_id = deployment.store_id()
    request.addfinalizer(lambda: remove_volumes(store_id))
    assert remote.url.startswith("http://127.0.0.1:")
    assert remote.request("POST", "/mcp").status_code == 401
    outside = remote.call("expert_delegate", role="scout", task="Look.", workspace="/var/lib")
    assert "is outside" in outside["message"]

    siblings = []
    with watch_mounts(engine, store_id, siblings):
        started = remote.call(
            "expert_delegate", role="implementation-worker", task=TASK, workspace=str(project)
        )
        execution_id = started["executionId"]
        remote.call("expert_wait", executionIds=[execution_id], timeoutMs=280_000)
    result = remote.call("expert_result", executionId=execution_id)["result"]
    assert result.get("gate", {}).get("verdict") == "proven", result

    eventually(lambda: b"The page is up" in deployment.compose.execute("logs page"))
    printed = deployment.compose.execute("exec -T page expert-council ui", ignore_stderr=True)
    address = printed.decode().strip()
    assert address.partition("=")[2].encode() not in deployment.compose.execute("logs page")
    with httpx2.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
        assert "divmod" in browser.get(f"{browser.get(address).url}runs/{execution_id}").text

    server = deployment.server
    (state,) = (mount for mount in server.attrs["Mounts"] if mount["Type"] == "volume")
    mounts = [mount for sibling in siblings for mount in sibling]
    assert sum(mount["Destination"] == "/workspace" for mount in mounts) >= 3  # expert and gate
    assert {mount["Type"] for mount in mounts} <= {"volume", "tmpfs"}
    assert state["Name"] not in {mount.get("Name") for mount in mounts}
    assert server.exec_run(server.attrs["Config"]["Healthcheck"]["Test"][1:]).exit_code == 0

    # The patch is in the volume, so another container can apply it.
    server.stop()
    assert server.wait()["StatusCode"] == 0
    deployment.compose.execute("up --detach --force-recreate --no-deps council")
    assert (
        deployment.connect().call("expert_apply", executionId=execution_id)["status"] == "applied"
    )
    assert "divmod" in (project / "bills.py").read_text()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in project.rglob("*")} == {OWNER}

    ours = {"label": f"{STORE_LABEL}={store_id}"}
    eventually(lambda: not engine.containers.list(all=True, filters=ours, ignore_removed=True))
    remove_volumes(store_id)
    assert not engine.volumes.list(filters=ours)
