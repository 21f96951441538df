"""Having the cluster remove a process's pods once that process is gone. Blocks.

Its pods belong to a Job that runs nothing, and whose deadline this process keeps moving. When it
stops doing so, the Job fails, is deleted, and takes them along. That needs no controller of ours,
and also covers pods that are still waiting, and an owner whose machine lost its power.
"""

import math
import secrets
import threading
import time
from contextlib import suppress

from orchestrator.domain.errors import SandboxError, SandboxLost
from orchestrator.domain.wire import Json
from orchestrator.sandbox.kubernetes.client import Cluster

_AHEAD_S = 20
_RENEW_EVERY_S = 4


class Lease:
    """Renewed while this process has pods."""

    def __init__(self, cluster: Cluster, labels: dict[str, str]) -> None:
        self._cluster, self._labels = cluster, labels
        self._lock = threading.Lock()
        self._pods: set[str] = set()
        self._job: Json | None = None

    def add(self, pod: Json) -> Json:
        """The manifest, with its owner."""
        with self._lock:
            self._pods.add(pod["metadata"]["name"])
            job = self._job = self._job or self._begin(pod["spec"])
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job["name"], "uid": job["uid"]}
        return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}}

    def discard(self, name: str) -> None:
        """Does not block."""
        self._pods.discard(name)

    def end(self) -> None:
        with self._lock:
            job, self._job = self._job, None
        if job:
            with suppress(SandboxError):  # it then runs out
                self._cluster.delete(f"jobs/{job['name']}")

    def _begin(self, template: Json) -> Json:
        began = time.monotonic()
        manifest = {
            "metadata": {"name": f"owner-{secrets.token_hex(6)}", "labels": self._labels},
            "spec": {
                "parallelism": 0,
                "completions": 1,
                "activeDeadlineSeconds": _AHEAD_S,
                "ttlSecondsAfterFinished": 0,
                "template": {"spec": template},  # never started, but it must pass admission
            },
        }
        job: Json = self._cluster.create("jobs", manifest)["metadata"]
        threading.Thread(target=self._keep, args=(job, began), daemon=True).start()
        return job

    def _keep(self, job: Json, began: float) -> None:
        while True:
            time.sleep(_RENEW_EVERY_S)
            is_alive = self._renew(job, time.monotonic() - began)
            with self._lock:
                if self._job is job and not (is_alive and self._pods):
                    self._job = None
                if self._job is not job:
                    return

    def _renew(self, job: Json, age_s: float) -> bool:
        change = {"spec": {"activeDeadlineSeconds": math.ceil(age_s) + _AHEAD_S}}
        try:
            renewed = self._cluster.request("PATCH", f"jobs/{job['name']}", change)
        except SandboxLost:
            return True  # for all we know
        except SandboxError:
            return False
        return not renewed["status"].get("conditions")  # those of its failure
