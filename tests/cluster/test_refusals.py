"""Clusters in which nothing may run, and what the operator is told."""

import json

import pytest

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.images.catalogue import Recipe, with_packages
from orchestrator.sandbox.kubernetes.client import MANIFEST

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


async def test_a_cluster_that_does_not_enforce_its_policies_is_refused(cluster, make_engine, base):
    cluster.add_namespace("unprotected")
    cluster.kubectl("label", "namespace", "unprotected", "unenforced=true")
    with pytest.raises(SandboxError, match="nothing enforces NetworkPolicy; install a network"):
        async with make_engine(namespace="unprotected").open(base, None):
            pytest.fail("it ran")
    assert cluster.objects("pods", "unprotected") == []


async def test_a_policy_that_opens_the_network_is_noticed_at_once(cluster, make_engine, base):
    engine = make_engine()
    async with engine.open(base, None):
        pass
    spec = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"ports": [{"port": 53}]}]}
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "spec": spec}
    with (
        cluster.applied(policy | {"metadata": {"name": "dns"}}),
        pytest.raises(SandboxError, match="the NetworkPolicy dns allows its pods egress"),
    ):
        async with engine.open(base, None):
            pytest.fail("it ran")


async def test_doctor_names_the_rights_that_are_missing(make_engine, tmp_path):
    checks = [check async for check in make_engine(namespace="default").examine(tmp_path, print)]
    assert [(check.name, check.passed) for check in checks] == [("engine", True), ("rights", False)]
    assert "may not create pods" in checks[1].message
    assert MANIFEST in checks[1].message


async def test_a_broken_kubeconfig_is_named_and_not_quoted(make_engine, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("users: [token: canary\n")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    with pytest.raises(SandboxError, match="correct KUBECONFIG") as caught:
        await make_engine().load()
    assert "canary" not in str(caught.value)


async def test_without_an_engine_only_pushed_images_are_used(make_engine, base, tmp_path):
    await make_engine().images.ensure(Recipe("base"), print)
    engine = make_engine(engines=[f"unix://{tmp_path}/no-engine"])
    assert await engine.images.ensure(Recipe("base"), print) == base.image
    with pytest.raises(SandboxError, match="push it with `expert-council images build`"):
        await engine.images.ensure(Recipe("php"), print)
    with pytest.raises(SandboxError, match=r"name an engine that builds it in sandbox\.engines"):
        await with_packages(engine, base.image, ["jq"], print)


def test_the_servers_pod_is_admitted_to_its_restricted_namespace(cluster):
    deployment = cluster.objects("deployments", "expert-council")[0]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "server"}}
    spec = deployment["spec"]["template"]["spec"]

    def is_admitted(spec):
        arguments = ("create", "-n", "expert-council", "--dry-run=server", "-f", "-")
        return bool(
            cluster.kubectl(*arguments, typed=json.dumps(pod | {"spec": spec}), check=False)
        )

    assert is_admitted(spec)
    assert not is_admitted(spec | {"securityContext": {}})
