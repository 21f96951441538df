"""An OpenAI-compatible endpoint that answers from a script, for the demo and the tests."""

import json
import socket
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from selectors import EVENT_READ, DefaultSelector
from socketserver import ThreadingTCPServer
from typing import Any, Self

from orchestrator.demo import chat_format
from orchestrator.demo.exchanges import Call, Completion, HttpRequest, Response, Stream
from orchestrator.domain.wire import Json

__all__ = [
    "Call",
    "HttpRequest",
    "ScriptedModel",
    "Turn",
    "call",
    "calls",
    "fail",
    "hang",
    "raw",
    "say",
]

_POLL_S = 0.02

Turn = Completion | Response | Stream | Callable[[HttpRequest], "Turn"]
Script = Sequence[Turn] | Mapping[str, Sequence[Turn]] | Callable[[HttpRequest], Turn]


def say(
    text: str, *, reasoning: str = "", finish_reason: str = "stop", usage: Json | None = None
) -> Completion:
    """Plain text. `usage` is laid over the estimated one, e.g. `{"cost": 0.5}`."""
    return Completion(text, (), finish_reason, usage or {}, reasoning)


def call(name: str, /, **arguments: Any) -> Call:
    """One tool call. For arguments that are not valid JSON, build a `Call` directly."""
    return Call(name, json.dumps(arguments))


def calls(
    *batch: Call,
    text: str = "",
    reasoning: str = "",
    finish_reason: str = "tool_calls",
    usage: Json | None = None,
) -> Completion:
    return Completion(text, batch, finish_reason, usage or {}, reasoning)


def raw(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Exactly this body: bytes and text as they are, anything else as JSON."""
    if isinstance(body, str):
        body = body.encode()
    elif not isinstance(body, bytes):
        body = json.dumps(body).encode()
    return Response(status, body, headers or {})


def fail(status: int, body: Any, headers: Mapping[str, str] | None = None) -> Response:
    """An HTTP error. Text becomes the message of an error object; anything else is the body."""
    return raw({"error": {"message": body}} if isinstance(body, str) else body, status, headers)


def hang() -> Turn:
    """No answer until the client hangs up."""

    def wait(request: HttpRequest) -> Turn:
        request.hung_up.wait()
        return fail(503, "The scripted model was stopped.")

    return wait


class ScriptedModel:
    """Serves a script while it is open.

    `GET /models` lists `models` (ids or whole entries), by default the ids in the script.
    """

    def __init__(
        self,
        script: Script = (),
        *,
        models: Sequence[str | Json] | Response | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        self.requests: list[HttpRequest] = []
        """Every request for a completion, in order of arrival."""
        self.listings: list[HttpRequest] = []
        """Every GET."""
        self._script = script
        self._queues: dict[str | None, deque[Turn]] = {}
        if isinstance(script, Mapping):
            self._queues = {model: deque(turns) for model, turns in script.items()}
        elif isinstance(script, Sequence):
            self._queues = {None: deque(script)}
        if models is None:
            models = list(script) if isinstance(script, Mapping) else ["scripted"]
        self._models = models
        self._address = (host, port)
        self._lock = threading.Lock()
        self._connections: set[socket.socket] = set()

    @property
    def base_url(self) -> str:
        return f"http://{self._address[0]}:{self._server.server_address[1]}/v1"

    def __enter__(self) -> Self:
        self._server = _ModelServer(self._address, _ModelHandler)
        self._server.model = self
        threading.Thread(target=self._server.serve_forever, args=(_POLL_S,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def render(self, turn: Completion, request: HttpRequest) -> Response | Stream:
        """The turn in Chat Completions, streamed if the request asks for that."""
        body = chat_format.whole(turn, request)
        return (
            Stream(chat_format.events(body, request)) if request.body.get("stream") else raw(body)
        )

    def _list(self, request: HttpRequest) -> Response:
        self.listings.append(request)
        if not request.path.partition("?")[0].endswith("/models"):
            return fail(404, f"Nothing is served at {request.path}.")
        if isinstance(self._models, Response):
            return self._models
        entries = [{"id": entry} if isinstance(entry, str) else entry for entry in self._models]
        return raw({"object": "list", "data": entries})

    def _answer(self, request: HttpRequest, connection: socket.socket) -> Response | Stream:
        with self._lock:
            self.requests.append(request)
            turn = self._next_turn(request)
        if callable(turn):
            with _watching(connection, request.hung_up):
                turn = _resolve(turn, request)
        return self.render(turn, request) if isinstance(turn, Completion) else turn

    def _next_turn(self, request: HttpRequest) -> Turn:
        if callable(self._script):
            return self._script
        if turns := self._queues.get(request.model, self._queues.get(None)):
            return turns.popleft()
        return fail(400, f"The script has no turn left for the model {request.model!r}.")


def _resolve(turn: Turn, request: HttpRequest) -> Completion | Response | Stream:
    try:
        while callable(turn):
            turn = turn(request)
    except Exception as error:  # a 400 is not retried, so the author of the script sees it once
        traceback.print_exc()
        return fail(400, f"The script raised {error!r}.")
    return turn


@contextmanager
def _watching(connection: socket.socket, hung_up: threading.Event) -> Iterator[None]:
    """A client that waits for its answer sends nothing, so a readable socket is a closed one."""
    answered = threading.Event()

    def watch() -> None:
        with suppress(OSError, ValueError), DefaultSelector() as selector:
            selector.register(connection, EVENT_READ)
            while not answered.is_set():
                if selector.select(_POLL_S) and not answered.is_set():
                    hung_up.set()
                    return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        answered.set()


class _ModelServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128
    model: ScriptedModel


class _ModelHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _ModelServer

    def handle(self) -> None:
        self.server.model._connections.add(self.connection)
        try:
            with suppress(ConnectionError):
                super().handle()
        finally:
            self.server.model._connections.discard(self.connection)

    def do_GET(self) -> None:
        self._send(self.server.model._list(self._request(b"")))

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) == length:  # else the client hung up while it was sending
            self._send(self.server.model._answer(self._request(body), self.connection))

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps the access log out of the user's terminal."""

    def _request(self, body: bytes) -> HttpRequest:
        headers = {name.lower(): value for name, value in self.headers.items()}
        return HttpRequest(
            path=self.path, headers=headers, body=json.loads(body or b"{}"), size=len(body)
        )

    def _send(self, response: Response | Stream) -> None:
        if isinstance(response, Stream):
            self._send_stream(response)
            return
        headers = {"content-type": "application/json", "content-length": str(len(response.body))}
        headers |= {name.lower(): value for name, value in response.headers.items()}
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    def _send_stream(self, stream: Stream) -> None:
        self.send_response(200)
        self.send_header("content-type", stream.content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in filter(None, stream.pieces):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")
