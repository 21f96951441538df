"""What a real cluster gets from its network plugin and its storage driver.

NetworkPolicy is enforced with nftables, in the cluster's own network namespace. A pod that the
rules do not know yet has no network. A namespace with the label `unenforced` is treated as a
plugin without NetworkPolicy would treat it. A claim of the class `shared` gets a folder that
every node can mount.
"""

import json
import shutil
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

from kubernetes import client, config

PODS = "10.244.0.0/16"
POLICIES = "/apis/networking.k8s.io/v1/networkpolicies"
PATHS = {
    "pods": "/api/v1/pods",
    "namespaces": "/api/v1/namespaces",
    "claims": "/api/v1/persistentvolumeclaims",
    "volumes": "/api/v1/persistentvolumes",
}


def follow(api, path, objects, changed):
    """A new watch begins with all that exists."""
    while True:
        request = api.param_serialize(
            "GET", path, query_params=[("watch", "1")], auth_settings=["BearerToken"]
        )
        objects.clear()
        for event in map(json.loads, api.call_api(*request).response):
            uid = event["object"]["metadata"].get("uid")
            if event["type"] in ("ADDED", "MODIFIED"):
                objects[uid] = event["object"]
            else:
                objects.pop(uid, None)
            changed.set()


def selects(selector, pod):
    assert set(selector) <= {"matchLabels"}, selector
    return selector.get("matchLabels", {}).items() <= pod["metadata"].get("labels", {}).items()


def allowed(rule, other_end, peers_key, neighbours):
    """The nftables matches for one rule of a policy."""
    peers = [] if rule.get(peers_key) else [""]
    for peer in rule.get(peers_key, ()):
        if block := peer.get("ipBlock"):
            exceptions = (f"ip {other_end} != {each}" for each in block.get("except", ()))
            peers.append(" ".join((f"ip {other_end} {block['cidr']}", *exceptions)))
        else:
            assert set(peer) == {"podSelector"}, peer
            chosen = (pod for pod in neighbours if selects(peer["podSelector"], pod))
            peers += [f"ip {other_end} {pod['status']['podIP']}" for pod in chosen]
    ports = [f"{p['protocol'].lower()} dport {p['port']}" for p in rule.get("ports", ())]
    return [f"{peer} {port}" for peer in peers for port in ports or [""]]


def chain(direction, pods, policies):
    own, other, peers_key = ("saddr", "daddr", "to")
    if direction == "ingress":
        own, other, peers_key = ("daddr", "saddr", "from")
    lines = []
    for pod in pods:
        namespace = pod["metadata"]["namespace"]
        neighbours = [each for each in pods if each["metadata"]["namespace"] == namespace]
        specs = [
            policy["spec"]
            for policy in policies
            if policy["metadata"]["namespace"] == namespace
            and direction.title() in policy["spec"]["policyTypes"]
            and selects(policy["spec"]["podSelector"], pod)
        ]
        rules = [rule for spec in specs for rule in spec.get(direction, ())] if specs else [{}]
        for rule in rules:
            matches = allowed(rule, other, peers_key, neighbours)
            lines += [f"ip {own} {pod['status']['podIP']} {match} return" for match in matches]
    return "\n".join((f"chain {direction}_rules {{", *lines, f"ip {own} {PODS} drop", "}"))


def ruleset(state):
    namespaces = (each["metadata"] for each in state["namespaces"])
    ignored = {each["name"] for each in namespaces if "unenforced" in each["labels"]}
    policies = [each for each in state["policies"] if each["metadata"]["namespace"] not in ignored]
    pods = [
        pod
        for pod in state["pods"]
        if pod["status"].get("podIP") and pod["status"]["phase"] in ("Pending", "Running")
    ]
    return f"""table ip policies; delete table ip policies
        table ip policies {{
            {chain("egress", pods, policies)}
            {chain("ingress", pods, policies)}
            chain to_a_node {{
                type filter hook input priority 0; ct state established,related accept
                iifname != lo jump egress_rules
            }}
            chain routed {{
                type filter hook forward priority 0; ct state established,related accept
                jump egress_rules; jump ingress_rules
            }}
        }}
        """


def provide_volumes(core, state, folder, made):
    for claim in state["claims"]:
        about, spec = claim["metadata"], claim["spec"]
        if spec.get("storageClassName") == "shared" and about["uid"] not in made:
            (folder / about["uid"]).mkdir(parents=True, exist_ok=True)
            (folder / about["uid"]).chmod(0o777)
            volume = {
                "storageClassName": "shared",
                "accessModes": spec["accessModes"],
                "capacity": spec["resources"]["requests"],
                "hostPath": {"path": str(folder / about["uid"])},
                "claimRef": {key: about[key] for key in ("name", "namespace", "uid")},
            }
            core.create_persistent_volume({"metadata": {"name": about["uid"]}, "spec": volume})
            made.add(about["uid"])
    for volume in state["volumes"]:
        if (name := volume["metadata"]["name"]) in made and volume["status"]["phase"] == "Released":
            core.delete_persistent_volume(name)
            shutil.rmtree(folder / name)
            made.remove(name)


def main(folder):
    api, changed = config.new_client_from_config(), threading.Event()
    objects = {kind: {} for kind in PATHS}
    for kind, path in PATHS.items():
        threading.Thread(target=follow, args=(api, path, objects[kind], changed)).start()
    core, made, applied = client.CoreV1Api(api), set(), None
    while changed.wait():
        changed.clear()
        try:
            state = {kind: list(found.values()) for kind, found in objects.items()}
            # Read anew for each pod, since a watch that misses one leaves every pod open.
            request = api.param_serialize("GET", POLICIES, auth_settings=["BearerToken"])
            state["policies"] = json.load(api.call_api(*request).response)["items"]
            if (rules := ruleset(state)) != applied:
                subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)
                applied = rules
            provide_volumes(core, state, folder, made)
        except Exception:
            traceback.print_exc()
            time.sleep(1)
            changed.set()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
