"""The whole product on a cluster that takes its pods away."""

from pathlib import Path

import pytest

from orchestrator.demo.model_server import call, calls
from tests.cluster.local.cluster import NAMESPACE
from tests.support.product import FINISH, eventually
from tests.support.projects import make_repository

SHOP = """\
import subprocess

def total():
    command = ["psql", "-Atq", "-h", "db", "-U", "clerk", "-d", "shop", "-c"]
    return subprocess.check_output([*command, "SELECT max(price) FROM items"], text=True)
"""
# Once it is fixed, it stands still until the test below has dealt with its pod.
TEST = """\
import os, time, unittest
from shop import total

class Shop(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total(), "5\\n")
        open("/tmp/waiting", "w").close()
        while not os.path.exists("/tmp/go"):
            time.sleep(0.1)
"""
FILES = {
    "compose.yaml": """
        services:
          db:
            image: postgres:16
            environment: {POSTGRES_USER: clerk, POSTGRES_PASSWORD: pw, POSTGRES_DB: shop}
            volumes: [./schema.sql:/docker-entrypoint-initdb.d/schema.sql]
    """,
    "schema.sql": "CREATE TABLE items (price int); INSERT INTO items VALUES (2), (3);",
    "shop.py": SHOP,
    "test_shop.py": TEST,
}


@pytest.mark.timeout(1_200)
def test_a_delegation_with_postgresql_outlives_the_loss_of_its_pods(cluster, product, tmp_path):
    def pods_with(file):
        def has_it(pod):
            look = ("exec", "-n", NAMESPACE, pod, "--", "ls", file)
            return cluster.kubectl(*look, check=False)

        return [pod for pod in cluster.running_pods() if has_it(pod)]

    def lose_the_experts_pod(_):
        (pod,) = pods_with("/tmp/expert")
        cluster.delete_pod(pod)
        return calls(
            call(
                "run",
                command="sleep 900 </tmp/expert; python -c 'import shop; print(shop.total())'",
            )
        )

    model = product.script(
        [
            calls(
                call("edit_file", path="shop.py", old="max(", new="sum("),
                call("run", command="touch /tmp/expert"),
            ),
            lose_the_experts_pod,
            FINISH,
        ],
        sandbox=cluster.section(),
    )
    host, project = product.serve(), make_repository(tmp_path / "shop", FILES)
    execution_id = host.delegate(
        task="Fix total.", workspace=str(project), mustPass=["test_shop.py::Shop::test_total"]
    )
    deleted = set()

    def lose_two_of_the_gates_pods():
        for pod in set(pods_with("/tmp/waiting")) - deleted:
            if len(deleted) < 2:
                deleted.add(pod)
                cluster.delete_pod(pod)
            else:
                cluster.kubectl("exec", "-n", NAMESPACE, pod, "--", "touch", "/tmp/go", check=False)

    while (
        host.call("expert_wait", executionIds=[execution_id], timeoutMs=1000)["status"]
        != "completed"
    ):
        if len(model.requests) == 3:
            lose_two_of_the_gates_pods()
    result = host.result(execution_id)

    assert (result["status"], result["gate"]["verdict"]) == ("success", "proven"), result
    assert (
        '+    return subprocess.check_output([*command, "SELECT sum('
        in Path(result["patchPath"]).read_text()
    )
    assert (len(deleted), len(model.requests)) == (2, 3)
    told = model.requests[-1].messages[-1]["content"]
    assert "The container was lost" in told
    assert "\n5\n" in told
    host.close()
    eventually(lambda: not cluster.objects("pods"))
