"""Reaching one namespace of a cluster through Kubernetes' own client, whose errors stop here.

It carries plain JSON: the client's generated models are slow to import and to fill.
"""

import json
import os
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tenacity

from orchestrator.config.sandbox import KubernetesSettings
from orchestrator.domain.errors import SandboxError, SandboxLost
from orchestrator.domain.wire import Json
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop_cancellable

if TYPE_CHECKING:
    from websocket import WebSocket

Query = Mapping[str, str] | Sequence[tuple[str, str]]

MANIFEST = "deploy/kubernetes/sandboxes.yaml"
GROUPS = {"jobs": "batch", "networkpolicies": "networking.k8s.io"}

_TIMEOUT_S = (10, 30)  # to connect, and to hear the next bytes
_REMEDIES = {
    401: "log in to the cluster again",
    403: f"compare the namespace and your rights with {MANIFEST}",
    404: f"apply {MANIFEST}, or correct sandbox.kubernetes.namespace",
}


class ClusterRefusal(SandboxError):
    """The cluster is alive, and said no."""

    def __init__(self, status: int, reason: str, said: str) -> None:
        self.status, self.reason, self.said = status, reason, clamp(one_line(said), 500)
        remedy = _REMEDIES.get(status, "check sandbox.kubernetes")
        super().__init__(f"The cluster refused ({self.said}); {remedy}.")


class Cluster:
    """The connection. Any thread may use it, and all but `ask` blocks."""

    def __init__(self, settings: KubernetesSettings) -> None:
        self.namespace = settings.namespace
        self._context = settings.context
        self._lock = threading.Lock()
        self._api: Any = None

    @property
    def address(self) -> str:
        return str(self._client().configuration.host)

    async def ask(
        self, method: str, path: str, body: Json | None = None, query: Query = ()
    ) -> Json:
        return await off_loop_cancellable(self.request, method, path, body, query)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(SandboxLost),
        wait=tenacity.wait_exponential(0.5) + tenacity.wait_random(0, 0.5),
        stop=tenacity.stop_after_attempt(4) | tenacity.stop_after_delay(10),
        reraise=True,
    )
    def request(self, method: str, path: str, body: Json | None = None, query: Query = ()) -> Json:
        """`path` is below the namespace, as `pods/NAME` is, unless it starts with a slash."""
        with self._response(method, path, body, query) as response:
            return dict(json.loads(response.data))

    def find(self, path: str) -> Json | None:
        return self._unless_missing("GET", path)

    def delete(self, path: str) -> bool:
        return self._unless_missing("DELETE", path, {"propagationPolicy": "Background"}) is not None

    def create(self, kind: str, manifest: Json) -> Json:
        """Names are random, so one that exists is from a request whose answer was lost."""
        try:
            return self.request("POST", kind, manifest)
        except ClusterRefusal as refusal:
            if refusal.reason != "AlreadyExists":
                raise
        return self.request("GET", f"{kind}/{manifest['metadata']['name']}")

    def watch_pod(self, pod: Json, until: Callable[[Json], bool], seconds: int) -> Json | None:
        """The pod once `until` holds or the time is over. None if it is gone."""
        about = pod["metadata"]
        query = {
            "watch": "1",
            "fieldSelector": f"metadata.name={about['name']}",
            "resourceVersion": about["resourceVersion"],
            "timeoutSeconds": str(seconds),
        }
        with self._response("GET", "pods", None, query) as response:
            try:
                for event in map(json.loads, response):
                    if event["type"] == "ERROR":  # its version is too old to watch from
                        time.sleep(1)
                    if event["type"] != "MODIFIED":
                        break
                    if until(event["object"]):
                        return dict(event["object"])
            finally:
                response.close()
        return self.find(f"pods/{about['name']}")

    def connect(self, path: str, query: Query) -> "WebSocket":
        """To a pod's streams. Each message starts with the number of its stream."""
        import websocket
        from kubernetes.stream.ws_client import websocket_proxycare

        _, url, headers, *_ = self._prepare("GET", path, None, query)
        settings = self._client().configuration
        tls = {
            "cert_reqs": ssl.CERT_REQUIRED if settings.verify_ssl else ssl.CERT_NONE,
            "ca_certs": settings.ssl_ca_cert,
            "certfile": settings.cert_file,
            "keyfile": settings.key_file,
            "server_hostname": settings.tls_server_name,
        }
        options = {
            "header": {n: value for n, value in headers.items() if n.lower() == "authorization"},
            "subprotocols": ["v4.channel.k8s.io"],
            "sslopt": {name: value for name, value in tls.items() if value is not None},
            "redirect_limit": 0,
        }
        options = websocket_proxycare(options, settings, url, headers)
        try:
            return websocket.create_connection("ws" + url[4:], _TIMEOUT_S[1], **options)
        except (websocket.WebSocketException, OSError) as error:
            if (status := getattr(error, "status_code", None)) in (401, 403):
                raise ClusterRefusal(status, "Forbidden", f"{path} is forbidden") from error
            said = getattr(error, "resp_body", None) or error
            raise SandboxLost(
                f"A pod cannot be reached ({clamp(one_line(str(said)), 300)}); "
                "check that `kubectl attach` works in this cluster."
            ) from error

    def _unless_missing(self, method: str, path: str, query: Query = ()) -> Json | None:
        try:
            return self.request(method, path, query=query)
        except ClusterRefusal as refusal:
            if refusal.status != 404:
                raise
            return None

    @contextmanager
    def _response(self, method: str, path: str, body: Json | None, query: Query) -> Iterator[Any]:
        api = self._client()
        from kubernetes.client.exceptions import ApiException
        from urllib3.exceptions import HTTPError

        try:
            request = self._prepare(method, path, body, query)
            response = api.call_api(*request, _request_timeout=_TIMEOUT_S).response
            if response.status >= 300:
                raise _failure(response.status, response.data)
            yield response
        except (ApiException, HTTPError, OSError, ValueError) as error:
            raise _unreachable(str(error)) from error

    def _prepare(self, method: str, path: str, body: Json | None, query: Query) -> Any:
        if not path.startswith("/"):
            group = GROUPS.get(path.partition("/")[0])
            path = f"/{f'apis/{group}' if group else 'api'}/v1/namespaces/{self.namespace}/{path}"
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        api = self._client()
        with self._lock:  # it may renew the login
            return api.param_serialize(
                method,
                path,
                query_params=list(query.items() if isinstance(query, Mapping) else query),
                header_params={"Content-Type": kind},
                body=body,
                auth_settings=["BearerToken"],
            )

    def _client(self) -> Any:
        with self._lock:
            self._api = self._api or _log_in(self._context)
            return self._api


def _log_in(context: str | None) -> Any:
    try:
        from kubernetes import client, config
    except ImportError as error:
        raise SandboxError(
            "sandbox.kubernetes needs the cluster's client; install `expert-council[kubernetes]`."
        ) from error

    named = os.environ.get("KUBECONFIG")
    file = named or str(Path.home() / ".kube/config")
    is_in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    settings = client.Configuration(retries=0)
    try:
        if is_in_pod and not (context or named or os.path.exists(file)):
            config.load_incluster_config(settings)
        else:
            config.load_kube_config(file, context, settings, persist_config=False)
    except Exception as error:  # also those of YAML, whose text would quote the file
        said = str(error) if isinstance(error, config.ConfigException) else type(error).__name__
        raise SandboxError(
            f"{one_line(file)} names no usable cluster ({clamp(one_line(said), 200)}); "
            "correct KUBECONFIG or sandbox.kubernetes.context."
        ) from error
    settings.connection_pool_maxsize = 100
    return client.ApiClient(settings)


def _failure(status: int, data: bytes) -> SandboxError:
    try:
        answer = json.loads(data)
        reason, said = answer.get("reason", ""), answer["message"]
    except (ValueError, LookupError, AttributeError):
        reason, said = "", f"HTTP {status}"
    is_passing = status == 429 or status >= 500 or reason == "Conflict"
    return _unreachable(said) if is_passing else ClusterRefusal(status, reason, said)


def _unreachable(detail: str) -> SandboxLost:
    return SandboxLost(
        f"The cluster does not answer ({clamp(one_line(detail), 300)}); "
        "check that `kubectl get pods` works with the same context."
    )
