"""Looking at an engine, and a second one that cannot see the tests' files and may be stopped."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import textwrap
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import anyio
import docker
import pytest

from orchestrator.config.paths import Paths
from orchestrator.workspace.location import locate
from orchestrator.workspace.trees import TreeStore
from sandbox_tools.secret_files import SecretFiles
from tests.support.host import PATIENCE_S
from tests.support.product import REPOSITORY, eventually
from tests.support.projects import write_files

# With no bridge, dockerd deletes docker0 in its network namespace. Outside a namespace of its
# own, that would cut off the machine's engine.
_ISOLATED = ["unshare", "--net", "--mount", "setpriv", "--pdeathsig", "TERM"]
_HIDE_THEN_RUN = 'mount -t tmpfs hidden "$1" && shift && exec dockerd "$@"'
_OWNER = """
import anyio, pathlib, sys
repository, settings, data, store, image = sys.argv[1:]
sys.path.insert(0, repository)
from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.sandbox.spec import ContainerSpec

async def main():
    given, paths = SandboxSettings.model_validate_json(settings), Paths.under(pathlib.Path(data))
    engine = await EnginePool(given, paths, Tenant(store, "owner")).pick()
{}
sys.exit(anyio.run(main))
"""


def owner_command(script, settings, data, store_id, image):
    """Runs `script`, which may await and has `engine` and `image`, in a process of its own."""
    program = _OWNER.format(textwrap.indent(textwrap.dedent(script), "    "))
    arguments = [REPOSITORY, settings.model_dump_json(), data, store_id, image]
    return [sys.executable, "-c", program, *arguments]


async def owners_on(engine):
    """The owner of each of its store's containers, on an engine of any kind."""
    owners = []
    await engine.sweep(lambda owner: not owners.append(owner))
    return owners


async def until_empty(engine):
    with anyio.fail_after(PATIENCE_S):
        while await owners_on(engine):
            await anyio.sleep(0.2)


def small_tree_store(tmp_path):
    root = write_files(tmp_path / "project", {"app.py": "answer = 41\n", "docs/a.md": "# A\n"})
    (root / "outward").symlink_to("../../../../elsewhere")
    return TreeStore(Paths.under(tmp_path / "data"), locate(root), SecretFiles())


def containers_of(store_id, host=None):
    """The ids of one store's containers, running or not."""
    with closing(docker.DockerClient(host) if host else docker.from_env()) as client:
        label = f"expert-council.store={store_id}"
        return [c["Id"] for c in client.api.containers(all=True, filters={"label": label})]


class SecondEngine:
    def __init__(self, folder, hidden, options):
        self.host = f"unix://{folder}/docker.sock"
        self._options = options
        self._folder = folder
        self._hidden = hidden
        self._process = None

    def start(self):
        """Also after `stop`, with its images and volumes as they were."""
        with closing(docker.from_env()) as machine:
            driver = machine.info()["Driver"]
        name = self._folder.name
        configuration = {
            "data-root": str(self._folder / "data"),
            "exec-root": str(self._folder / "run"),
            "pidfile": str(self._folder / "pid"),
            "cgroup-parent": f"/{name}",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "bridge": "none",
            **dict.fromkeys(("iptables", "ip-forward", "ip-masq"), False),
            **({"storage-driver": driver} if driver == "fuse-overlayfs" else {}),
            **self._options,
            "hosts": [self.host, *self._options.get("hosts", ())],
        }
        path = self._folder / "daemon.json"
        path.write_text(json.dumps(configuration))
        options = [
            f"--config-file={path}",
            f"--containerd-namespace={name}",
            f"--containerd-plugins-namespace={name}-plugins",
        ]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*_ISOLATED, "sh", "-c", _HIDE_THEN_RUN, "sh", self._hidden, *options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        eventually(self._answers)

    def in_its_network(self, *command):
        return ["nsenter", f"--net=/proc/{self._process.pid}/ns/net", *command]

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait(120)
            self._process = None

    def load(self, *images):
        """Copies images over from the machine's engine, since this one has no network."""
        with closing(docker.from_env(timeout=600)) as machine, closing(self.client()) as second:
            for image in images:
                list(second.api.load_image(machine.api.get_image(image)))

    def client(self):
        return docker.DockerClient(self.host, timeout=600)

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(docker.errors.DockerException), closing(self.client()) as client:
            return client.ping()
        return False


@contextmanager
def second_engine(hidden, images=(), options=None):
    """`hidden` is a folder that looks empty to it, such as `tmp_path_factory.getbasetemp()`.

    `options` are added to its daemon.json.
    """
    if os.getuid() != 0 or not shutil.which("dockerd"):
        pytest.skip("a second engine needs root and dockerd on this host")
    # A socket's path must be short, and containerd refuses a name with two separators in a row.
    folder = Path(f"/tmp/engine-{secrets.token_hex(4)}")
    folder.mkdir(mode=0o700)
    engine = SecondEngine(folder, hidden, options or {})
    try:
        engine.start()
        engine.load(*images)
        yield engine
    finally:
        engine.stop()
        shutil.rmtree(folder, ignore_errors=True)
        cgroups = Path("/sys/fs/cgroup")
        for group in (cgroups / folder.name, *cgroups.glob(f"*/{folder.name}")):
            with suppress(OSError):
                group.rmdir()
