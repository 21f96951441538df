"""The rights that the product needs in its namespace, and no others."""

from orchestrator.sandbox.kubernetes.client import GROUPS, Cluster

RIGHTS = {
    "pods": ("create", "delete", "get", "list", "watch"),
    "pods/attach": ("create", "get"),
    "pods/exec": ("create", "get"),
    "persistentvolumeclaims": ("create", "delete", "get", "list", "patch"),
    "events": ("list",),
    "jobs": ("create", "delete", "get", "patch"),
    "networkpolicies": ("list",),
}
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


async def missing_rights(cluster: Cluster) -> list[str]:
    missing = []
    for name, verbs in RIGHTS.items():
        resource, _, part = name.partition("/")
        about = {"namespace": cluster.namespace, "resource": resource, "subresource": part}
        for verb in verbs:
            wanted = about | {"verb": verb, "group": GROUPS.get(resource, "")}
            review = await cluster.ask("POST", _REVIEWS, {"spec": {"resourceAttributes": wanted}})
            missing += [] if review["status"]["allowed"] else [f"{verb} {name}"]
    return missing
