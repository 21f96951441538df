"""Whether a namespace's NetworkPolicies, as written, leave a pod without any network."""

from collections.abc import Mapping, Sequence

from orchestrator.domain.wire import Json
from orchestrator.sandbox.kubernetes.client import MANIFEST


def why_not_offline(policies: Sequence[Json], labels: Mapping[str, str]) -> str | None:
    """With its remedy. Policies add up, so one that allows something overrules all others."""
    selecting = [each for each in policies if _selects(each["spec"]["podSelector"], labels)]
    for direction in ("Egress", "Ingress"):
        binding = [each for each in selecting if direction in each["spec"]["policyTypes"]]
        if not binding:
            return f"no NetworkPolicy denies its pods all {direction.lower()}; apply {MANIFEST}"
        for policy in binding:
            if policy["spec"].get(direction.lower()):
                return (
                    f"the NetworkPolicy {policy['metadata']['name']} allows its pods "
                    f"{direction.lower()}; delete it, or have it select only installs"
                )
    return None


def _selects(selector: Json, labels: Mapping[str, str]) -> bool:
    def holds(term: Json) -> bool:
        is_wanted = term["operator"] in ("In", "Exists")
        if term["operator"] in ("In", "NotIn"):
            return (labels.get(term["key"]) in term["values"]) == is_wanted
        return (term["key"] in labels) == is_wanted

    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    return has_labels and all(map(holds, selector.get("matchExpressions", ())))
