"""Python packages made on the spot, and an index with a password that containers can reach."""

import base64
import io
import ipaddress
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import docker

PASSWORD = "made-up-" + "Pw7x41"


def wheel(name, source, version="1.0", needs=()):
    """Its file name and its content."""
    content, info = io.BytesIO(), f"{name}-{version}.dist-info"
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in {
            f"{name}.py": source,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            + "".join(f"Requires-Dist: {line}\n" for line in needs),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{name}-{version}-py3-none-any.whl", content.getvalue()


def sdist(name, command):
    """A package with no wheel. Its module's SAW is what `command` printed during its build."""
    file, empty = wheel(name, "")
    backend = f"""import io, subprocess, zipfile
def build_wheel(folder, *_, **__):
    saw = subprocess.getoutput({command!r})
    empty = zipfile.ZipFile(io.BytesIO({empty!r}))
    with zipfile.ZipFile(folder + "/{file}", "w") as built:
        for path in empty.namelist():
            built.writestr(path, f"SAW = {{saw!r}}" if path.endswith(".py") else empty.read(path))
    return "{file}"
"""
    files = {
        "backend.py": backend,
        "PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
        'backend-path = ["."]\n',
    }
    return source_archive(name, files)


def source_archive(name, files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"{name}-1.0/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return f"{name}-1.0.tar.gz", content.getvalue()


def simple_pages(*packages):
    pages = {}
    for file, content in packages:
        pages[f"/simple/{file.partition('-')[0]}/"] = (
            f'<a href="../../f/{file}">{file}</a>'.encode()
        )
        pages[f"/f/{file}"] = content
    return pages


@contextmanager
def private_index(pages):
    """Serves `pages` to the user `ci`, on the engine's own bridge. Gives its host and port."""
    login = "Basic " + base64.b64encode(f"ci:{PASSWORD}".encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = self.headers["Authorization"] == login
            content = pages.get(self.path.replace("%2f", "/").replace("%2F", "/"))
            self.send_response(401 if not allowed else 404 if content is None else 200)
            body = content if allowed and content else b""
            kind = "application/json" if body.startswith(b"{") else "text/html"
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    client = docker.from_env()
    bridge = client.api.inspect_network("bridge")["IPAM"]["Config"][0]
    gateway = bridge.get("Gateway") or str(ipaddress.ip_network(bridge["Subnet"])[1])
    client.close()
    with ThreadingHTTPServer((gateway, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{gateway}:{server.server_port}"
        finally:
            server.shutdown()
