"""A real Kubernetes and a registry, in network, mount and process namespaces of their own.

slirp4netns connects them to the outside, so this machine's network is not changed. It forwards
two ports of the loopback address inwards: the API server's and the registry's.
"""

import io
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import docker

from tests.cluster.local import programs

HERE = Path(__file__).parent
MANIFESTS = HERE.parents[2] / "deploy/kubernetes"
NAMESPACE = "expert-council-sandboxes"

_ISOLATED = (
    "setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid", "--uts", "--ipc",
    "--fork", "--kill-child", "--mount-proc",
)  # fmt: skip
_PATIENCE_S = 600


class LocalCluster:
    """Also for a cluster that another process started: its folder says all about it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.kubeconfig = self.folder / "server.kubeconfig"
        """With no more rights than the manifests give to the server."""

    @property
    def registry(self):
        return (self.folder / "registry-address").read_text()

    def section(self, **changes):
        """A configuration's `sandbox` section. Little is requested, since the nodes are small."""
        kubernetes = {
            "registry": self.registry,
            "storage_class": "shared",
            "cpu_request": 0.05,
            "memory_request_mb": 64,
        }
        return {"kubernetes": kubernetes | changes}

    def kubectl(self, *arguments, typed=None, check=True):
        """As the administrator."""
        program = programs.FOLDER / "conda/bin/kubectl"
        options = [f"--kubeconfig={self.folder}/admin.kubeconfig", f"--cache-dir={self.folder}/c"]
        done = subprocess.run(
            [program, *options, *arguments],
            input=typed or "",
            capture_output=True,
            errors="replace",
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def objects(self, kinds, namespace=NAMESPACE):
        return json.loads(self.kubectl("get", kinds, "-n", namespace, "-o", "json"))["items"]

    @contextmanager
    def applied(self, manifest):
        self.kubectl("apply", "-n", NAMESPACE, "-f", "-", typed=json.dumps(manifest))
        try:
            yield
        finally:
            self.kubectl("delete", "-n", NAMESPACE, "-f", "-", typed=json.dumps(manifest))

    def running_pods(self):
        pods = self.objects("pods")
        return [pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == "Running"]

    def delete_pod(self, name):
        self.kubectl("delete", "pod", name, "-n", NAMESPACE, "--wait=false", "--ignore-not-found")

    def add_namespace(self, name):
        """As the shipped manifest sets it up."""
        manifest = (MANIFESTS / "sandboxes.yaml").read_text().replace(NAMESPACE, name)
        self.kubectl("apply", "-f", "-", typed=manifest)
        _until(lambda: self.objects("serviceaccounts", name))


@contextmanager
def local_cluster(nodes=2):
    if os.getuid() != 0:
        raise SystemExit("The test cluster needs root, to make its namespaces.")
    path = programs.search_path()
    with ExitStack() as stack:
        stack.callback(_remove_empty_cgroups)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cluster-")))
        cluster = LocalCluster(folder)
        try:
            _start(stack, cluster, path, nodes)
        except Exception:
            for log in sorted(folder.glob("logs/*")):
                print(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}", file=sys.stderr)
            raise
        yield cluster


def _start(stack, cluster, path, nodes):
    folder, (api_port, registry_port) = cluster.folder, _free_ports(2)
    _write_files(folder, api_port, registry_port)
    env = {
        "PATH": path,
        "HOME": str(folder),
        "FOLDER": str(folder),
        "KUBECONFIG": str(folder / "admin.kubeconfig"),
        "PYTHON": sys.executable,
        "CNI_PLUGINS": str(programs.CNI_PLUGINS),
        "API_PORT": str(api_port),
        "REGISTRY_PORT": str(registry_port),
        "NODES": str(nodes),
    }

    def spawn(name, *command):
        with (folder / "logs" / name).open("w") as log:
            process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    def until(condition):
        _until(lambda: _is_running(namespaces) and condition())

    namespaces = spawn("control-plane", *_ISOLATED, "bash", HERE / "control_plane.sh")
    until((folder / "isolated").exists)
    options = ("--configure", "--mtu=65520", "--disable-host-loopback", f"-a{folder}/slirp")
    spawn("slirp", *_ISOLATED[:3], "slirp4netns", *options, str(namespaces.pid), "tap0")
    for port in (api_port, registry_port):
        until(lambda port=port: _forward(folder / "slirp", port))
    until(lambda: (folder / "logs/scheduler").exists())
    _push_pause_image(cluster.registry)

    cluster.add_namespace(NAMESPACE)
    # The tests' own process takes the server's place, with its account.
    server = (MANIFESTS / "server.yaml").read_text().replace("replicas: 1", "replicas: 0")
    cluster.kubectl("apply", "-f", "-", typed=server)
    account = ("server", "--namespace", "expert-council")
    token = cluster.kubectl("create", "token", *account, "--duration", "12h").strip()
    cluster.kubeconfig.write_text(_kubeconfig(folder, api_port, token))
    until(lambda: sum(map(_takes_pods, cluster.objects("nodes"))) == nodes)


def _write_files(folder, api_port, registry_port):
    for name in ("logs", "state"):
        (folder / name).mkdir()
    token = secrets.token_hex(16)
    storage = {"filesystem": {"rootdirectory": str(folder / "state/registry")}}
    files = {
        "tokens.csv": f"{token},admin,admin,system:masters\n",
        "admin.kubeconfig": _kubeconfig(folder, api_port, token),
        "registry.json": json.dumps({"version": 0.1, "storage": storage}),
        "registry-address": f"127.0.0.1:{registry_port}",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=api -keyout accounts.key -out client.crt"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)


def _kubeconfig(folder, port, token):
    authority = str(folder / "certificates/apiserver.crt")
    address = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": authority,
        "tls-server-name": "kubernetes",
    }
    return json.dumps(
        {
            "clusters": [{"name": "local", "cluster": address}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            "current-context": "local",
        }
    )


def _forward(control_socket, port):
    rule = {"proto": "tcp", "host_addr": "127.0.0.1", "host_port": port, "guest_port": port}
    with socket.socket(socket.AF_UNIX) as link, suppress(FileNotFoundError, ConnectionRefusedError):
        link.connect(str(control_socket))
        link.sendall(json.dumps({"execute": "add_hostfwd", "arguments": rule}).encode())
        link.shutdown(socket.SHUT_WR)
        answer = json.loads(link.recv(4096))
        assert "return" in answer, answer
        return True
    return False


def _push_pause_image(registry):
    """Every pod starts with one. This machine's `sleep` serves, since none can be pulled."""
    sleep, buffer = shutil.which("sleep"), io.BytesIO()
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", sleep], text=True))
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for file in (sleep, *libraries):
            archive.add(file)
    name, entrypoint = f"{registry}/pause", f'ENTRYPOINT ["{sleep}", "infinity"]'
    with closing(docker.from_env()) as client:
        client.api.import_image_from_data(buffer.getvalue(), name, "1", changes=[entrypoint])
        events = list(client.api.push(name, "1", stream=True, decode=True))
        client.api.remove_image(f"{name}:1")
    assert not any("error" in event for event in events), events


def _takes_pods(node):
    is_ready = {"type": "Ready", "status": "True"}.items()
    conditions = node["status"].get("conditions", ())
    return not node["spec"].get("taints") and any(is_ready <= c.items() for c in conditions)


def _is_running(process):
    assert process.poll() is None, "the cluster ended"
    return True


def _free_ports(count):
    """Below those that the kernel hands out by itself, and above those of the cluster's parts."""
    ports = set()
    while len(ports) < count:
        port = 20_000 + secrets.randbelow(9_999)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.add(port)
    return ports


def _until(condition):
    deadline = time.monotonic() + _PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the cluster did not start"
        time.sleep(0.3)


def _remove_empty_cgroups():
    """Those that containerd made. The kernel refuses to remove one that is in use."""
    time.sleep(1)
    root = Path("/sys/fs/cgroup")
    for top in (root / "k8s.io", *root.glob("*/k8s.io")):
        for group in (*top.glob("*/"), top):
            with suppress(OSError):
                group.rmdir()
