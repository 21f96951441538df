"""A pod's attached streams, as messages on one WebSocket. Blocks."""

import socket
from contextlib import suppress

from websocket import ABNF, WebSocket, WebSocketException, WebSocketTimeoutException

from orchestrator.domain.errors import SandboxError
from orchestrator.domain.wire import Json
from orchestrator.sandbox.kubernetes.client import Cluster
from orchestrator.sandbox.kubernetes.pod_config import CONTAINER
from orchestrator.sandbox.kubernetes.pod_status import has_ended, is_cut_off, loss
from sandbox_tools.scrambler import Scrambler

IN, OUT, ERRORS, STATUS, RESIZE = range(5)
_CHUNK = 256 << 10
_STATUS_DELAY_S = 15


def receive(link: WebSocket, timeout: float) -> tuple[int | None, bytes]:
    """The number of a stream and what came on it. Raises OSError once they have ended."""
    try:
        link.settimeout(timeout)
        kind, message = link.recv_data(control_frame=True)
    except WebSocketTimeoutException:
        return None, b""
    except WebSocketException as error:
        raise ConnectionResetError from error
    if kind == ABNF.OPCODE_CLOSE:
        raise ConnectionResetError
    return (message[0], message[1:]) if kind == ABNF.OPCODE_BINARY and message else (None, b"")


def send(link: WebSocket, stream: int, data: bytes, timeout: float) -> None:
    try:
        link.settimeout(timeout)
        for at in range(0, len(data), _CHUNK):
            link.send_binary(bytes([stream]) + data[at : at + _CHUNK])
    except WebSocketException as error:
        raise ConnectionResetError from error


class PodStdio:
    """`Stdio` of a running pod whose resident scrambles its output with `key`."""

    def __init__(self, cluster: Cluster, pod: Json, key: str) -> None:
        self._cluster, self._path = cluster, f"pods/{pod['metadata']['name']}"
        self._scrambler = Scrambler(key)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), "true")
        self._link = cluster.connect(f"{self._path}/attach", {"container": CONTAINER, **streams})

    def send(self, data: bytes, timeout: float) -> None:
        send(self._link, IN, data, timeout)

    def receive(self, timeout: float) -> tuple[bytes, bytes]:
        stream, data = receive(self._link, timeout)
        if stream == OUT:
            return self._scrambler.apply(data), b""
        return b"", data if stream == ERRORS else b""

    def shut_down(self) -> None:
        if link := self._link.sock:
            with suppress(OSError):  # below TLS, whose state the reading thread may be using
                socket.socket.shutdown(link, socket.SHUT_RDWR)

    def release(self) -> None:
        self._link.shutdown()  # type: ignore[no-untyped-call]

    def explain(self, said: str, *, ended: bool) -> SandboxError | None:
        if said:  # only the resident can write there
            return None
        try:
            pod = self._cluster.find(self._path)
            if pod and not has_ended(pod):
                if not ended:
                    return loss(pod) if is_cut_off(pod) else None
                self.shut_down()
                pod = self._cluster.watch_pod(pod, has_ended, _STATUS_DELAY_S)
        except SandboxError as error:
            return error
        return loss(pod)
