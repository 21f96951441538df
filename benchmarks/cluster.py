"""A cluster's start of a sandbox, its clean-up, and delegations whose pods are deleted at random.

python -m tests.cluster.local python -m benchmarks.cluster [start] [owner] [deletions] [--json]

Exits 1 if a delegation goes amiss or something is left behind.
"""

import os
import random
import re
import secrets
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anyio

from benchmarks.load import is_its_own
from benchmarks.rig import paired, rig, seconds, show
from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.demo.model_server import HttpRequest, Turn, call, calls
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.sandbox.kubernetes.client import Cluster
from orchestrator.sandbox.kubernetes.engine import KubernetesEngine
from orchestrator.sandbox.kubernetes.pod_status import is_running
from orchestrator.sandbox.spec import ContainerSpec
from tests.cluster.local.cluster import LocalCluster
from tests.support.engines import owner_command
from tests.support.product import eventually, text_sent
from tests.support.projects import make_repository

DELEGATIONS, AT_A_TIME, STARTS = 60, 8, 20
MEAN_S_BETWEEN_DELETIONS = 4

CLUSTER = LocalCluster(os.environ["TEST_CLUSTER"])
SETTINGS = SandboxSettings(**CLUSTER.section())
DATA = CLUSTER.folder / "data"


def new_engine() -> KubernetesEngine:
    return KubernetesEngine(SETTINGS.kubernetes, SETTINGS, Paths.under(DATA), Tenant("bench", "me"))


def bare_pod(api: Cluster, image: str) -> float:
    """Until the cluster says that it runs. It has only what the namespace insists on."""
    security = {
        "runAsUser": 10_001,
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {"name": "c", "image": image, "command": ["cat"], "stdin": True}
    spec = {
        "containers": [container | {"securityContext": security}],
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
    }
    name = f"bare-{secrets.token_hex(4)}"
    manifest = {"metadata": {"name": name}, "spec": spec}
    took = seconds(lambda: api.watch_pod(api.create("pods", manifest), is_running, 120))
    api.delete(f"pods/{name}")
    time.sleep(3)  # its removal must not slow the next start
    return took


def start() -> dict[str, object]:
    """Ours counts until a first command has answered."""
    engine = new_engine()
    image = anyio.run(engine.images.ensure, Recipe("base"), lambda _: None)
    pulled, _ = anyio.run(engine.images.pullable, image, print)

    async def sandbox() -> float:
        began = time.perf_counter()
        async with engine.open(ContainerSpec(image), None) as opened:
            await opened.run("true", 60)
            took = time.perf_counter() - began
        await anyio.sleep(3)
        return took

    bare = partial(bare_pod, engine.cluster, pulled)
    return {"start_s": paired(partial(anyio.run, sandbox), bare, STARTS)}


def owner() -> dict[str, object]:
    """One pod runs, and one waits for a node."""
    script = """
    async with engine.open(ContainerSpec(image), None):
        print(flush=True)
        await anyio.to_thread.run_sync(input)
        async with engine.open(ContainerSpec(image), None, lambda _: print(flush=True)):
            pass
    """
    image = anyio.run(new_engine().images.ensure, Recipe("base"), lambda _: None)
    command = owner_command(script, SETTINGS, DATA, "bench", image)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        CLUSTER.kubectl("cordon", "node1", "node2")
        os.write(process.stdin.fileno(), b"\n")
        process.stdout.readline()
        assert len(CLUSTER.objects("pods")) == 2
        process.kill()
    took = seconds(lambda: eventually(lambda: not CLUSTER.objects("pods,jobs")))
    CLUSTER.kubectl("uncordon", "node1", "node2")
    return {"pods_gone_after_s": round(took, 1)}


def write_think_and_finish(request: HttpRequest) -> Turn:
    """Like a model, it writes again when it is told that its change may be lost."""
    (number,) = set(re.findall(r"answer-\d+", text_sent(request)))
    last = request.messages[-1]
    if last["role"] != "tool" or "Look at the files" in last["content"]:
        return calls(call("write_file", path="answer", content=f"{number}\n"))
    if "thought" not in last["content"]:
        return calls(call("run", command="sleep 2; echo thought"))
    return calls(call("finish", summary=number))


def deletions() -> dict[str, object]:
    api, done, deleted = Cluster(SETTINGS.kubernetes), threading.Event(), []

    def delete_at_random() -> None:
        chance = random.Random(22)
        while not done.wait(chance.expovariate(1 / MEAN_S_BETWEEN_DELETIONS)):
            if pods := api.request("GET", "pods")["items"]:
                deleted.append(api.delete(f"pods/{chance.choice(pods)['metadata']['name']}"))

    with rig() as product:
        project = make_repository(product.folder / "shared", {"answer": "none\n"})
        product.script(write_think_and_finish, sandbox=CLUSTER.section())
        host = product.serve()
        is_its_own(host, project, 0)  # pushes the image, and tests the policy
        threading.Thread(target=delete_at_random, daemon=True).start()
        began = time.perf_counter()
        with ThreadPoolExecutor(AT_A_TIME) as pool:
            right = sum(pool.map(partial(is_its_own, host, project), range(1, DELEGATIONS + 1)))
        took = time.perf_counter() - began
        done.set()
        time.sleep(30)
        left = len(CLUSTER.objects("pods,jobs"))
        host.close()
    return {
        "right": right,
        "wrong": DELEGATIONS - right,
        "pods_deleted": sum(deleted),
        "left_behind": left,
        "seconds": round(took),
    }


def main() -> None:
    parts = (start, owner, deletions)
    figures: dict[str, object] = {}
    for part in [each for each in parts if each.__name__ in sys.argv] or parts:
        figures |= part()
    show(figures)
    sys.exit(bool(figures.get("wrong") or figures.get("left_behind")))


if __name__ == "__main__":
    main()
