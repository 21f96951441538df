"""Volumes as claims that every node can mount. Our labels are JSON in an annotation."""

import json
from collections.abc import Mapping
from datetime import datetime

from orchestrator.config.sandbox import KubernetesSettings
from orchestrator.domain.events import Notify
from orchestrator.domain.wire import Json
from orchestrator.sandbox.engine import STORE_LABEL
from orchestrator.sandbox.kubernetes.client import Cluster
from orchestrator.sandbox.kubernetes.quota import within_quota
from orchestrator.sandbox.spec import VolumeInfo
from orchestrator.support.threads import off_loop_cancellable

_CLAIMS = "persistentvolumeclaims"
_LABELS = "expert-council.labels"
_SEAL = "expert-council.seal"


class Claims:
    """Those of one store."""

    def __init__(
        self, cluster: Cluster, where: KubernetesSettings, size_mb: int, store_id: str
    ) -> None:
        self._cluster, self._store_id = cluster, store_id
        self._spec = {
            "accessModes": ["ReadWriteMany"],
            "resources": {"requests": {"storage": f"{size_mb}Mi"}},
            **({"storageClassName": where.storage_class} if where.storage_class else {}),
        }

    async def create(self, name: str, labels: Mapping[str, str], notify: Notify) -> None:
        about = {
            "name": name,
            "labels": {STORE_LABEL: self._store_id},
            "annotations": {_LABELS: json.dumps(dict(labels))},
        }
        manifest = {"metadata": about, "spec": self._spec}
        await within_quota(
            lambda: off_loop_cancellable(self._cluster.create, _CLAIMS, manifest), notify
        )

    async def seal(self, name: str, labels: Mapping[str, str]) -> None:
        change = {"metadata": {"annotations": {_SEAL: json.dumps(dict(labels))}}}
        await self._cluster.ask("PATCH", f"{_CLAIMS}/{name}", change)

    async def find(self, name: str) -> VolumeInfo | None:
        claim = await off_loop_cancellable(self._cluster.find, f"{_CLAIMS}/{name}")
        return _info(claim) if claim else None

    async def delete(self, name: str) -> bool:
        return await off_loop_cancellable(self._cluster.delete, f"{_CLAIMS}/{name}")

    async def listing(self) -> list[VolumeInfo]:
        query = {"labelSelector": f"{STORE_LABEL}={self._store_id}"}
        claims = (await self._cluster.ask("GET", _CLAIMS, query=query))["items"]
        return [info for info in map(_info, claims) if info]


def claims_of(pod: Json) -> set[str]:
    sources = (volume.get("persistentVolumeClaim") for volume in pod["spec"].get("volumes", ()))
    return {source["claimName"] for source in sources if source}


def _info(claim: Json) -> VolumeInfo | None:
    about = claim["metadata"]
    if "deletionTimestamp" in about:
        return None
    notes = about.get("annotations", {})
    return VolumeInfo(
        name=about["name"],
        labels=json.loads(notes.get(_LABELS, "{}")) | json.loads(notes.get(_SEAL, "{}")),
        created=datetime.fromisoformat(about["creationTimestamp"]).timestamp(),
        sealed=_SEAL in notes,
    )
