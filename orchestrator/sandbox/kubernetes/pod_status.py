"""What a pod's status means to the one who waits for it."""

import re

from orchestrator.domain.errors import SandboxError, SandboxLost
from orchestrator.domain.wire import Json
from orchestrator.support.text import clamp, one_line

_NO_SUCH_IMAGE = re.compile(r"not found|unknown|denied|unauthorized|forbidden|no match", re.I)
_NEVER_STARTS = ("InvalidImageName", "CreateContainerConfigError")
_KILLED_FROM_OUTSIDE = (0, 137, 255)  # its input closed, SIGKILL, or a node that restarted


class ImageMissing(SandboxError):
    """The registry has no such image, or does not give it to the nodes."""


def is_running(pod: Json) -> bool:
    return "running" in _state(pod) and "podIP" in pod["status"] and not has_ended(pod)


def has_ended(pod: Json) -> bool:
    is_over = pod["status"].get("phase") in ("Succeeded", "Failed")
    return is_over or "terminated" in _state(pod) or bool(_taken_away(pod))


def is_cut_off(pod: Json) -> bool:
    """For one that has run. The cluster sets this when its node falls silent."""
    return _condition(pod, "Ready").get("status") != "True"


def why_waiting(pod: Json) -> str:
    """Empty for an ordinary start."""
    scheduling, waiting = _condition(pod, "PodScheduled"), _state(pod).get("waiting", {})
    said = scheduling.get("message") if scheduling.get("status") == "False" else None
    return clamp(one_line(said or waiting.get("message", "")).partition(" preemption:")[0], 400)


def start_error(pod: Json | None) -> SandboxError | None:
    """Why it is no use to wait for it to run."""
    if pod is None or has_ended(pod):
        if lost := loss(pod):
            return lost
        end = _state(pod or {})["terminated"]
        said = clamp(one_line(end.get("message") or f"exit code {end['exitCode']}"), 300)
        return SandboxError(
            f"A pod ended as it started ({said}); check that its image was built for the nodes' "
            "kind of processor, and sandbox.memory_mb."
        )
    reason, said = _state(pod).get("waiting", {}).get("reason", ""), why_waiting(pod)
    if reason in ("ErrImagePull", "ImagePullBackOff") and _NO_SUCH_IMAGE.search(said):
        return ImageMissing(
            f"The nodes cannot pull an image ({said}); check sandbox.kubernetes.registry, and the "
            "imagePullSecrets of the namespace's default service account."
        )
    if reason in _NEVER_STARTS:
        return SandboxError(f"A pod cannot start ({said}); check sandbox.kubernetes.")
    return None


def loss(pod: Json | None) -> SandboxLost | None:
    """For a pod that no longer answers. None if what ran in it is the cause."""
    cause = _taken_away(pod) if pod else "its pod was deleted"
    end = _state(pod or {}).get("terminated")
    if end and not cause:
        # A container keeps this reason after any of its processes was killed for memory.
        is_out_of_memory = end.get("reason") == "OOMKilled" and end["exitCode"] != 0
        if is_out_of_memory or end["exitCode"] not in _KILLED_FROM_OUTSIDE:
            return None
    said = clamp(one_line(cause or "the connection to its pod broke"), 300)
    return SandboxLost(f"The sandbox was lost ({said}); run the task again.")


def _taken_away(pod: Json) -> str | None:
    status, disruption = pod["status"], _condition(pod, "DisruptionTarget")
    if disruption.get("status") == "True":
        return str(disruption.get("message") or disruption.get("reason"))
    if status.get("reason"):  # such as Evicted, or OutOfcpu from a node that turned it down
        return str(status.get("message") or status["reason"])
    return "its pod was deleted" if "deletionTimestamp" in pod["metadata"] else None


def _state(pod: Json) -> Json:
    containers = pod.get("status", {}).get("containerStatuses") or [{}]
    return dict(containers[0].get("state", {}))


def _condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})
