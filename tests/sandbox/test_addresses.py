"""Reaching an engine over SSH and TLS. `make test-engines` does so with real servers."""

import json
import os
import shlex
import shutil
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.domain.errors import SandboxError
from orchestrator.sandbox.docker.ssh import ssh_command
from tests.support.engines import until_empty
from tests.support.other_engines import make_certificates

pytestmark = pytest.mark.anyio


@pytest.fixture
def ssh_does(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/ssh").write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / "bin/ssh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    return install


@pytest.mark.parametrize(
    ("address", "options", "host", "socket"),
    [
        ("ssh://Builder", [], "Builder", None),
        ("ssh://me%40corp@[::1]:2222/", ["-l", "me@corp", "-p", "2222"], "::1", None),
        ("ssh://-oProxyCommand=x", [], "-oProxyCommand=x", None),
        ("ssh://host/run/a%20$(b);.sock", [], "host", "unix:///run/a $(b);.sock"),
    ],
)
def test_no_part_of_an_ssh_address_becomes_an_option_or_a_command(address, options, host, socket):
    *before, dashes, named, remote = ssh_command(address)
    assert [word for word in before[2:] if not word.startswith("-o")] == options
    assert (dashes, named) == ("--", host)
    engine = ["--host", socket] if socket else []
    assert shlex.split(remote) == ["docker", *engine, "system", "dial-stdio"]


@pytest.mark.parametrize("address", ["ssh://", "ssh://me:canary@host", "ssh://host:port"])
def test_a_wrong_ssh_address_is_refused_and_not_repeated(address):
    with pytest.raises(SandboxError, match=r"write ssh://\[USER@\]HOST") as refused:
        ssh_command(address)
    assert "canary" not in str(refused.value)


async def test_what_ssh_says_is_shown(make_engines, ssh_does):
    ssh_does("echo Host key verification failed. >&2; exit 255")
    with pytest.raises(SandboxError, match=r"\(Host key verification failed\); check that `docker"):
        await make_engines(engines=["ssh://unknown.invalid"]).pick()


@pytest.mark.docker
@pytest.mark.skipif(not shutil.which("docker"), reason="the far end runs the docker command")
async def test_a_container_outlives_the_ssh_client_that_started_it(make_engines, base, ssh_does):
    ssh_does('exec sh -c "${@: -1}"')
    engine = await make_engines(engines=["ssh://here.invalid"]).pick()
    async with engine.open(base, None) as sandbox:
        assert (await sandbox.run("echo alive", 60)).output == "alive\n"
    await until_empty(engine)


class Facts(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ApiVersion": "1.41", "NCPU": 7}).encode())


async def test_only_the_engines_own_authority_is_trusted(make_engines, tmp_path, monkeypatch):
    right, wrong = tmp_path / "right", tmp_path / "wrong"
    for folder in (right, wrong):
        folder.mkdir()
        make_certificates(folder)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=right / "ca.pem")
    context.load_cert_chain(right / "server.pem", right / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    with ThreadingHTTPServer(("127.0.0.1", 0), Facts) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def engine(cert_path, trusted_elsewhere):
            monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(trusted_elsewhere / "ca.pem"))
            host = f"tcp://127.0.0.1:{server.server_port}"
            return make_engines(engines=[{"host": host, "cert_path": cert_path}]).all[0]

        try:
            assert (await engine(right, wrong).load()).cores == 7
            with pytest.raises(SandboxError, match=r"TLS \(CERTIFICATE_VERIFY_FAILED\); check ca"):
                await engine(wrong, right).load()
        finally:
            server.shutdown()
