"""Logins to registries, when some of the user's credential helpers are broken."""

import base64
import json
import os
import socketserver
import tempfile
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.images import logins
from orchestrator.sandbox.images.build import Build
from orchestrator.sandbox.images.catalogue import ensure_custom_image
from orchestrator.sandbox.images.runtime import PYTHON_LABEL

pytestmark = pytest.mark.anyio

HELPERS = {
    "good": """echo '{"Username": "me", "Secret": "right"}'""",
    "lapsed": "echo canary: log in again; exit 1",
    "garbled": "echo canary",
}


@pytest.fixture(autouse=True)
def asked(tmp_path, monkeypatch):
    """The file in which each helper notes that it ran."""
    for name, script in HELPERS.items():
        helper = tmp_path / f"docker-credential-{name}"
        helper.write_text(f"#!/bin/sh\necho {name} >>{tmp_path}/asked\n{script}\n")
        helper.chmod(0o755)
    helpers = {f"{name}.invalid": name for name in HELPERS}
    (tmp_path / "config.json").write_text(
        json.dumps({"credsStore": "absent", "credHelpers": helpers})
    )
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tmp_path / "asked"


def test_a_helper_that_never_answers_is_given_up(tmp_path, monkeypatch):
    os.mkfifo(keyring := tmp_path / "keyring")
    (tmp_path / "docker-credential-good").write_text(f"#!/bin/sh\ncat {keyring}\n")
    monkeypatch.setattr(logins, "_HELPER_TIMEOUT_S", 0.1)
    found = logins.Logins()

    assert found.for_image("good.invalid/image") == {}
    assert "docker-credential-good" in found.hint()
    keyring.write_text("")


class Refusing(BaseHTTPRequestHandler):
    """An engine with no images, which notes the logins of each pull and build and then fails it."""

    def do_GET(self):
        if self.path.endswith("/version"):
            self.answer(200, {"ApiVersion": "1.41"})
        else:
            self.answer(404, {"message": "No such image"})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        Refusing.last_path = self.path
        sent = self.headers["X-Registry-Config"] or self.headers["X-Registry-Auth"]
        self.server.logins.append(json.loads(base64.urlsafe_b64decode(sent)) if sent else {})
        self.answer(200, {"error": "denied"})

    def answer(self, status, body):
        line = json.dumps(body).encode()
        self.wfile.write(b"HTTP/1.1 %d\r\nTransfer-Encoding: chunked\r\n" % status)
        self.wfile.write(b"Connection: close\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(line), line))


@pytest.fixture
def refusing(make_engines):
    with (
        tempfile.TemporaryDirectory() as folder,  # a socket's path must be short
        socketserver.UnixStreamServer(f"{folder}/engine.sock", Refusing) as server,
    ):
        server.logins = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield make_engines(engines=[f"unix://{folder}/engine.sock"]).all[0], server.logins
        server.shutdown()


@pytest.mark.docker
async def test_broken_helpers_do_not_stop_a_build(local, store_id):
    dockerfile = f"FROM scratch\nLABEL {PYTHON_LABEL}=system test={store_id}"
    image = await ensure_custom_image(local, print, dockerfile=dockerfile)
    try:
        assert image in {each.tag for each in await local.images.listing()}
    finally:
        await local.connection.ask(lambda api: api.remove_image(image))


async def test_our_own_builds_ask_no_helper_and_send_no_login(refusing, asked):
    engine, logins = refusing
    with pytest.raises(SandboxError, match="denied"):
        await engine.images.ensure(Build(name="own", dockerfile="FROM scratch"), print)
    assert (logins, asked.exists()) == ([{}], False)


async def test_a_projects_build_gets_the_logins_that_work_and_names_the_others(refusing):
    engine, logins = refusing
    with pytest.raises(SandboxError, match="No login came from") as failed:
        await ensure_custom_image(engine, print, dockerfile="FROM lapsed.invalid/app")
    assert [{name: each["Password"] for name, each in sent.items()} for sent in logins] == [
        {"good.invalid": "right"}
    ]
    for name in ("absent", "lapsed", "garbled"):
        assert f"docker-credential-{name}" in str(failed.value)
    assert "canary" not in str(failed.value)


@pytest.mark.parametrize(
    ("registry", "password", "blamed"),
    [("good", "right", []), ("lapsed", None, ["lapsed"]), ("other", None, ["absent"])],
)
async def test_a_pull_needs_only_its_own_registrys_helper(refusing, registry, password, blamed):
    engine, logins = refusing
    with pytest.raises(SandboxError, match="denied") as failed:
        await ensure_custom_image(engine, print, image=f"{registry}.invalid/app")
    assert [sent.get("Password") for sent in logins] == [password]
    said = str(failed.value)
    assert [name for name in (*HELPERS, "absent") if f"credential-{name}" in said] == blamed


async def test_a_projects_build_gets_dockers_proxy_without_its_login(refusing, tmp_path):
    proxies = {"default": {"httpProxy": "http://me:canary@proxy.invalid"}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    with pytest.raises(SandboxError, match="denied"):
        await ensure_custom_image(refusing[0], print, dockerfile="FROM scratch")
    assert "proxy.invalid" in Refusing.last_path and "canary" not in Refusing.last_path


async def test_an_empty_login_is_named_with_its_file(refusing, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"auths": {"a.invalid": {"auth": ""}}}))
    with pytest.raises(SandboxError, match=r"config\.json is empty or damaged"):
        await ensure_custom_image(refusing[0], print, dockerfile="FROM scratch")
