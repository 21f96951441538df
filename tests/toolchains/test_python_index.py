"""The index on loopback stands in for a proxy that has a password."""

import socket
import threading

from orchestrator.toolchains.python.scripts.council_index import Index, basic


def test_the_installer_uses_the_proxy_without_knowing_its_password(monkeypatch):
    spec = {"places": {}, "first": [], "default": [], "last": [], "flat": [], "pins": {}}
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.settimeout(30)
        monkeypatch.setenv("https_proxy", f"http://ci:made-up@127.0.0.1:{proxy.getsockname()[1]}")
        with Index(spec) as index:
            assert index.environment()["https_proxy"] == index.address
            threading.Thread(target=index.handle_request, daemon=True).start()
            with socket.create_connection(index.server_address, 30) as installer:
                installer.sendall(b"CONNECT files.invalid:443 HTTP/1.1\r\n\r\n")
                with proxy.accept()[0] as tunnel:
                    assert basic("ci", "made-up").encode() in tunnel.recv(1000)
                    tunnel.sendall(b"through")
                    assert installer.recv(1000) == b"through"
