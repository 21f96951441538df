"""What a pod gets, and what happens when the cluster is full or takes one away."""

import json
import secrets
from dataclasses import replace

import anyio
import pytest

from orchestrator.domain.errors import SandboxLost
from orchestrator.sandbox.spec import Volume
from tests.cluster.local.cluster import NAMESPACE
from tests.support.host import PATIENCE_S
from tests.support.product import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


async def until_told(told, words):
    with anyio.fail_after(PATIENCE_S):
        while not any(words in line for line in told):
            await anyio.sleep(0.1)


async def test_a_pod_has_no_token_logs_nothing_readable_and_may_be_evicted(
    cluster, make_engine, base
):
    async with make_engine().open(replace(base, hosts=("my_db",)), None) as sandbox:
        seen = await sandbox.run("ls /run/secrets; getent hosts my_db; yes canary | head -999", 60)
        assert "No such file" in seen.output
        assert "127.0.0.1" in seen.output
        path = f"/api/v1/namespaces/{NAMESPACE}/pods/{sandbox.id}"
        log = eventually(lambda: cluster.kubectl("get", "--raw", f"{path}/log"))
        assert "canary" not in log
        assert "limits" not in log

        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": sandbox.id}}
        cluster.kubectl(
            "create", "--raw", f"{path}/eviction", "-f", "-", typed=json.dumps(eviction)
        )
        with pytest.raises(SandboxLost):
            await sandbox.run("sleep 900", 900)


async def test_an_install_made_on_one_node_serves_another(cluster, make_engine, base):
    volume = Volume(name=f"install-{secrets.token_hex(4)}", target="/deps")
    await make_engine().create_volume(volume.name, {})
    for node, command in (("node1", "echo made >/deps/f"), ("node2", "grep made /deps/f")):
        spec = replace(base, volumes=(replace(volume, writable=node == "node1"),))
        engine = make_engine(node_selector={"kubernetes.io/hostname": node})
        async with engine.open(spec, None) as sandbox:
            assert (await sandbox.run(command, 60)).exit_code == 0
            places = {p["metadata"]["name"]: p["spec"]["nodeName"] for p in cluster.objects("pods")}
            assert places[sandbox.id] == node
    assert await engine.remove_volume(volume.name)


async def test_a_full_quota_and_then_a_full_cluster_mean_waiting(cluster, make_engine, base):
    engine, told, outputs = make_engine(), [], []
    await engine.offline.require(print)
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}}

    async def work():
        async with engine.open(base, None, told.append) as sandbox:
            outputs.append((await sandbox.run("echo ran", 60)).output)

    async with anyio.create_task_group() as group:
        cluster.kubectl("cordon", "node1", "node2")
        try:
            with cluster.applied(quota | {"spec": {"hard": {"pods": "0"}}}):
                eventually(lambda: cluster.objects("resourcequotas")[0]["status"].get("used"))
                group.start_soon(work)
                await until_told(told, "quota none, requested: pods=1")
            await until_told(told, "0/2 nodes are available: 2 node(s) were unschedulable")
        finally:
            cluster.kubectl("uncordon", "node1", "node2")
    assert outputs == ["ran\n"]


async def test_a_full_quota_of_claims_means_waiting(cluster, make_engine):
    engine, name, told = make_engine(), f"install-{secrets.token_hex(4)}", []
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}}
    async with anyio.create_task_group() as group:
        with cluster.applied(quota | {"spec": {"hard": {"persistentvolumeclaims": "0"}}}):
            eventually(lambda: cluster.objects("resourcequotas")[0]["status"].get("used"))
            group.start_soon(engine.create_volume, name, {}, told.append)
            await until_told(told, "quota none, requested: persistentvolumeclaims=1")
    assert await engine.remove_volume(name)
