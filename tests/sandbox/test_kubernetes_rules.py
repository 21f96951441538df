"""The parts of the cluster's engine that need no cluster."""

import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.errors import SandboxError, SandboxLost
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.sandbox.kubernetes.pod_config import Network, pod_labels, pod_spec
from orchestrator.sandbox.kubernetes.pod_status import ImageMissing, loss, start_error
from orchestrator.sandbox.kubernetes.policies import why_not_offline
from orchestrator.sandbox.kubernetes.rights import RIGHTS
from orchestrator.sandbox.losses import again_if_lost
from orchestrator.sandbox.spec import ContainerSpec
from sandbox_tools.scrambler import Scrambler

MANIFEST = Path(__file__).parents[2] / "deploy/kubernetes/sandboxes.yaml"
CLUSTER = {"registry": "registry.example/council"}
TENANT = Tenant("store", "me")


def shipped(kind):
    return [each for each in yaml.safe_load_all(MANIFEST.read_text()) if each["kind"] == kind]


def pod(state, **status):
    return {"metadata": {}, "status": {"containerStatuses": [{"state": state}], **status}}


def ended(code, reason="Error", **status):
    return pod({"terminated": {"exitCode": code, "reason": reason}}, **status)


def test_the_role_grants_just_what_doctor_asks_for():
    (role,) = shipped("Role")
    assert {name: tuple(r["verbs"]) for r in role["rules"] for name in r["resources"]} == RIGHTS


def test_the_shipped_policies_leave_only_a_sandbox_offline():
    policies = shipped("NetworkPolicy")
    offline = [each for each in Network if not why_not_offline(policies, pod_labels(TENANT, each))]
    assert offline == [Network.NONE]
    assert "no NetworkPolicy denies" in why_not_offline(policies[1:], {})


@pytest.mark.parametrize(
    ("term", "selects"),
    [
        ({"key": "expert-council.network", "operator": "In", "values": ["none"]}, True),
        ({"key": "expert-council.network", "operator": "NotIn", "values": ["none"]}, False),
        ({"key": "team", "operator": "NotIn", "values": ["red"]}, True),
        ({"key": "team", "operator": "Exists"}, False),
        ({"key": "team", "operator": "DoesNotExist"}, True),
    ],
)
def test_a_policy_that_allows_a_sandbox_anything_is_named(term, selects):
    spec = {"podSelector": {"matchExpressions": [term]}, "policyTypes": ["Egress"], "egress": [{}]}
    policies = [*shipped("NetworkPolicy"), {"metadata": {"name": "theirs"}, "spec": spec}]
    why = why_not_offline(policies, pod_labels(TENANT, Network.NONE))
    assert ("NetworkPolicy theirs allows" in (why or "")) == selects


@pytest.mark.parametrize(
    ("seen", "is_lost"),
    [
        (None, True),
        (pod({"running": {}}), True),
        (ended(0, "Completed"), True),
        (ended(0, "OOMKilled"), True),
        (ended(137), True),
        (ended(1, conditions=[{"type": "DisruptionTarget", "status": "True"}]), True),
        (ended(137, "OOMKilled"), False),
        (ended(139), False),
    ],
)
def test_a_pod_is_lost_unless_what_ran_in_it_ended_it(seen, is_lost):
    assert isinstance(loss(seen), SandboxLost) == is_lost


@pytest.mark.parametrize(
    ("seen", "error"),
    [
        (pod({"waiting": {"reason": "ErrImagePull", "message": "a:1: not found"}}), ImageMissing),
        (pod({"waiting": {"reason": "ErrImagePull", "message": "i/o timeout"}}), type(None)),
        (pod({}, phase="Failed", reason="OutOfcpu"), SandboxLost),
        (ended(128, "StartError"), SandboxError),
    ],
)
def test_a_start_is_awaited_tried_again_or_given_up(seen, error):
    assert type(start_error(seen)) is error


def test_the_operators_choices_reach_the_pod():
    where = CLUSTER | {"runtime_class": "gvisor", "node_selector": {"pool": "ci"}}
    given = SandboxSettings(kubernetes=where, cpus=2, memory_mb=512, lifetime_ms=60_000)
    spec = pod_spec(ContainerSpec("image"), "system", given.kubernetes, given)
    assert (spec["runtimeClassName"], spec["nodeSelector"]["pool"]) == ("gvisor", "ci")
    assert 60 < spec["activeDeadlineSeconds"] < 1_000
    resources = spec["containers"][0]["resources"]
    assert {"cpu": "500m", "memory": "512Mi"}.items() <= resources["requests"].items()
    assert {"cpu": "2000m", "memory": "512Mi"}.items() <= resources["limits"].items()


@pytest.mark.parametrize(
    ("section", "said"),
    [
        ({"runtime": "runsc"}, "runtime_class"),
        ({"transport": "mount"}, "cannot mount"),
        ({"engines": ["ssh://a", "ssh://b"]}, "one engine"),
        ({"kubernetes": {"registry": "myname"}}, "registry"),  # that would be Docker Hub
        ({"kubernetes": CLUSTER | {"namespace": "../x"}}, "namespace"),
    ],
)
def test_settings_that_do_not_suit_a_cluster_are_refused(section, said):
    with pytest.raises(ValidationError, match=said):
        SandboxSettings(**{"kubernetes": CLUSTER} | section)


@pytest.mark.anyio
async def test_without_the_client_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    engines = EnginePool(SandboxSettings(kubernetes=CLUSTER), Paths.under(tmp_path), TENANT)
    with pytest.raises(SandboxError, match=r"install `expert-council\[kubernetes\]`"):
        await engines.pick()


@pytest.mark.anyio
@pytest.mark.parametrize(("error", "tries"), [(SandboxLost, 9), (SandboxError, 1)])
async def test_only_a_loss_is_tried_again_and_not_for_ever(error, tries, monkeypatch):
    made, pauses = [], []

    async def pause(seconds):
        pauses.append(seconds)

    monkeypatch.setattr("anyio.sleep", pause)

    async def work():
        made.append(error)
        raise error

    with pytest.raises(error):
        await again_if_lost(work)
    assert len(made) == tries
    assert (sum(pauses) > 60) == (tries > 1)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 40_000), max_size=5), st.integers(100, 50_000))
def test_scrambled_output_is_restored_however_it_is_cut(sizes, cut):
    sender, receiver = Scrambler("ab" * 32), Scrambler("ab" * 32)
    pieces = [b"canary\0\0" * size for size in sizes]
    sent = b"".join(map(sender.apply, pieces))
    assert b"canary" not in sent
    restored = b"".join(receiver.apply(sent[at : at + cut]) for at in range(0, len(sent), cut))
    assert restored == b"".join(pieces)
