import json
import re
import signal
import socket
from contextlib import suppress
from threading import Thread

import anyio
import pytest

from orchestrator.demo.model_server import hang
from orchestrator.domain.errors import UsageError
from orchestrator.server.http import over_http
from tests.support.deploying import TOKEN, Remote
from tests.support.product import FINISH, FIX, eventually

BEARER = {"Authorization": f"Bearer {TOKEN}"}
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}


def serve(product, address="0", *flags, **env):
    product.env |= {"EXPERT_COUNCIL_HTTP_TOKEN": TOKEN, **env}
    log = product.folder / "http.log"
    with log.open("w") as output:
        process = product.start("serve", "--http", address, *flags, stdout=output, stderr=output)

    def announced():
        assert process.poll() is None, log.read_text()
        return re.search(r"Serving at http://(.+):(\d+)/mcp", log.read_text())

    host, port = eventually(announced).groups()
    remote = Remote(f"http://127.0.0.1:{port}")
    remote.process, remote.log, remote.bound_to = process, log, host
    return remote


def knock(remote, headers):
    accept = {"Accept": "application/json, text/event-stream"}
    return remote.request("POST", "/mcp", json=INITIALIZE, headers=accept | headers)


def test_only_the_token_opens_the_server_and_it_is_never_logged(product):
    remote = serve(product, EXPERT_COUNCIL_HTTP_TOKEN=f"{TOKEN}\r\n", AI_COUNCIL_LOG_LEVEL="debug")
    assert remote.bound_to == "127.0.0.1"
    for wrong in (
        "Bearer",
        f"Bearer {TOKEN[:-1]}",
        f"Bearer {TOKEN}0",
        f"Basic {TOKEN}",
        b"B \xe9",
    ):
        assert knock(remote, {"Authorization": wrong}).status_code == 401, wrong
    refused = knock(remote, {})
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
    assert "EXPERT_COUNCIL_HTTP_TOKEN" in refused.json()["message"]
    for path in ("/mcp", "/mcp/", "/", f"/mcp?access_token={TOKEN}"):
        assert remote.request("GET", path).status_code == 401, path
    assert knock(remote, BEARER).status_code == 200
    assert knock(remote, {"Authorization": f"bearer {TOKEN}"}).status_code == 200

    health = remote.request("GET", "/health", headers={"Host": "any.example"})
    assert health.json() == {"status": "ok"}
    assert set(health.headers) == {"date", "content-length", "content-type"}
    assert TOKEN not in remote.log.read_text()


@pytest.mark.parametrize("address", ["0", "0.0.0.0:0"])
def test_host_and_origin_are_checked_on_every_bind(product, address):
    names = "Council.example, https://proxy.example:8443/mcp fd00::7"
    remote = serve(product, address, "--root", product.folder, EXPERT_COUNCIL_HTTP_HOSTS=names)
    expected = {
        ("Host", "localhost:1234"): 200,
        ("Host", "[::1]:1234"): 200,
        ("Host", "council.example"): 200,
        ("Host", "PROXY.example:443"): 200,
        ("Host", "[fd00::7]:80"): 200,
        ("Host", "other.example"): 421,
        ("Host", "localhost.other.example"): 421,
        ("Host", "0.0.0.0"): 421,
        ("Host", "[broken"): 421,
        ("Origin", "http://localhost:6274"): 200,
        ("Origin", "https://council.example"): 200,
        ("Origin", "https://other.example"): 403,
        ("Origin", "null"): 403,
    }
    assert {pair: knock(remote, BEARER | dict([pair])).status_code for pair in expected} == expected


def test_both_protocol_generations_work_in_the_clients_root(product):
    product.script(lambda _: FINISH)
    remote = serve(product, EXPERT_COUNCIL_WORKSPACE="/")

    async def scout(**options):
        async with remote.client(roots=[product.project.as_uri()], **options) as client:
            reply = await client.call_tool("expert_delegate", {"role": "scout", "task": "Look."})
            return client.protocol_version, json.loads(reply.content[0].text)["executionId"]

    started = dict([anyio.run(scout), anyio.run(lambda: scout(mode="legacy"))])
    assert sorted(started) == ["2025-11-25", "2026-07-28"]
    for execution_id in started.values():
        remote.call("expert_wait", executionIds=[execution_id])
        result = remote.call("expert_result", executionId=execution_id)["result"]
        assert result["summary"] == "Done."


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_under_an_open_request_and_keeps_the_patch(product, stop):
    model = product.script([FIX, hang()])
    remote = serve(product)
    started = remote.call("expert_delegate", role="implementation-worker", task="Fix add.")
    execution_id = started["executionId"]

    def wait():
        with suppress(Exception):
            remote.call("expert_wait", executionIds=[execution_id], timeoutMs=280_000)

    Thread(target=wait, daemon=True).start()
    eventually(lambda: len(model.requests) == 2)
    remote.process.send_signal(stop)

    assert remote.process.wait(60) == 0
    result = product.serve().result(execution_id)
    assert (result["status"], result["filesChanged"]) == ("aborted", ["calc.py"])
    assert stop.name in json.dumps(result)
    assert "Traceback" not in remote.log.read_text()
    product.wait_until_no_container_is_left()


def test_it_refuses_to_start_without_a_token_or_on_a_busy_port(product):
    assert "set EXPERT_COUNCIL_HTTP_TOKEN" in product.cli("serve", "--http", "0", code=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        done = product.cli("serve", "--http", port, code=2, EXPERT_COUNCIL_HTTP_TOKEN=TOKEN)
    assert f"127.0.0.1:{port} is in use" in done.stderr


def test_the_token_may_be_saved_beside_the_configuration(product):
    (product.folder / ".env").write_text(f"\ufeffEXPERT_COUNCIL_HTTP_TOKEN={TOKEN}\r\n")
    remote = serve(product, EXPERT_COUNCIL_HTTP_TOKEN=None)
    assert knock(remote, BEARER).status_code == 200


@pytest.mark.parametrize(
    ("address", "variables", "cause"),
    [
        *((bad, {}, r"not \[HOST:\]PORT") for bad in ("", "localhost", "65536", "::1:80", "٨٠")),
        ("0", {"EXPERT_COUNCIL_HTTP_TOKEN": " \n"}, "needs a token"),
        ("0", {"EXPERT_COUNCIL_HTTP_TOKEN": "x" * 15}, "short enough to guess"),
        *((wide, {}, "add --root") for wide in ("0.0.0.0:0", "[::]:0", "council.example:0")),
        ("0", {"EXPERT_COUNCIL_HTTP_TOKEN": f"“{TOKEN}”"}, "HTTP cannot send"),
        ("0", {"EXPERT_COUNCIL_HTTP_HOSTS": "a.example,*"}, "not one host"),
    ],
)
def test_a_wrong_set_up_is_named(address, variables, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        over_http(address, {"EXPERT_COUNCIL_HTTP_TOKEN": TOKEN} | variables, has_root=False)
    assert TOKEN not in str(raised.value)


def test_root_narrows_the_configured_roots_and_never_widens_them(product):
    inner, beside, outside = (product.folder / name for name in ("all/inner", "all/beside", "out"))
    for folder in (inner, beside, outside):
        folder.mkdir(parents=True)
    product.script(lambda _: FINISH, security={"allowedWorkspaceRoots": [str(inner), str(outside)]})
    remote = serve(product, "0", "--root", product.folder / "all")

    def is_accepted(folder):
        reply = remote.call("expert_delegate", role="scout", task="Look.", workspace=str(folder))
        return "executionId" in reply

    assert [is_accepted(folder) for folder in (inner, beside, outside)] == [True, False, False]
    assert "is outside" in product.cli("serve", "--root", beside, code=2).stderr
    assert "not a folder" in product.cli("serve", "--root", inner / "missing", code=2).stderr
