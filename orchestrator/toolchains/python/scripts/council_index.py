"""An index on loopback, through which the installer reaches the real ones.

It takes a pinned package from its own index alone. It also holds the operator's credentials, so
that neither the installer nor a package's build has them.
"""

from __future__ import annotations

import base64
import ctypes
import fnmatch
import html
import os
import re
import select
import shutil
import socket
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urljoin, urlsplit

USUAL = "pypi"
PUBLIC = "https://pypi.org/simple"
DEFAULTS = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
EXTRAS = ("UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL")
LOGIN = re.compile(r"(?<=://)[^/\s]*@")
ADDRESS_WITH_LOGIN = re.compile(r"(https?)://[^/\s]*@")
LINK = re.compile(r"""(<a\s[^>]*?href\s*=\s*)(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)
PASSED_ON = ("Accept", "Content-Type", "Content-Encoding", "Git-Protocol", "User-Agent")
TIMEOUT_S = 60
PR_SET_DUMPABLE = 4


def origin(address: str) -> str:
    parts = urlsplit(LOGIN.sub("", address))
    return f"{parts.scheme}://{parts.netloc}".lower()


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def login_of(address: str) -> str:
    parts = urlsplit(address)
    return basic(unquote(parts.username or ""), unquote(parts.password or ""))


def project_of(file: str) -> str:
    return project_name(re.split(r"-(?=\d)", unquote(file))[0])


def secret_names() -> set[str]:
    return {"COUNCIL_LOGINS", *os.environ.get("COUNCIL_SECRETS", "").split()}


def expanded(address: str) -> str:
    """With each ${VARIABLE} filled in, but for secrets: the project chooses where they would go."""
    plain = {
        name: re.sub(r"[^/\s]*@|\?\S*", "", value)
        for name, value in os.environ.items()
        if name not in secret_names()
    }
    return re.sub(r"\$\{(\w+)\}", lambda found: plain.get(found[1], ""), address)


class Logins(urllib.request.BaseHandler):
    """Adds each host's own login to a request, and so none to a redirect that leaves it."""

    def __init__(self) -> None:
        self.by_origin: dict[str, str] = {}

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        login = self.by_origin.get(origin(request.full_url))
        if login:
            request.add_unredirected_header("Authorization", login)
        return request

    https_request = http_request


class Index(ThreadingHTTPServer):
    """`spec` is an `Indexes` of indexes.py."""

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__(("127.0.0.1", 0), IndexHandler)
        env = os.environ
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.spec = spec
        self.problems: dict[str, str] = {}
        self.proxy = env.get("https_proxy", "")
        self.logins = Logins()
        proxies = urllib.request.ProxyHandler(urllib.request.getproxies())
        self.opener = urllib.request.build_opener(proxies, self.logins)
        usual = next(filter(None, map(env.get, DEFAULTS)), PUBLIC)
        self.places = {USUAL: usual}
        self.places.update(
            {n: usual if a == USUAL else expanded(a) for n, a in spec["places"].items()}
        )
        extras = []
        for word in " ".join(env.get(name, "") for name in EXTRAS).split():
            name, address = word.split("=", 1) if re.match(r"[\w.-]+=", word) else (word, word)
            self.places[name.lower()] = address
            extras += [] if name.lower() in spec["places"] else [name.lower()]
        self.order = [*spec["first"], *extras, *(spec["default"] or [USUAL]), *spec["last"]]
        for address in (*self.places.values(), *env.get("COUNCIL_LOGINS", "").split()):
            if LOGIN.search(address):
                self.logins.by_origin[origin(address)] = login_of(address)
        for name, address in self.places.items():
            word = re.sub(r"\W", "_", name).upper()
            for start in (f"UV_INDEX_{word}", f"POETRY_HTTP_BASIC_{word}"):
                if f"{start}_PASSWORD" in env:
                    login = basic(env.get(f"{start}_USERNAME", ""), env[f"{start}_PASSWORD"])
                    self.logins.by_origin[origin(address)] = login

    def environment(self) -> dict[str, str]:
        """For the installer: no credential, and this in place of every index."""
        gone = {*DEFAULTS, *EXTRAS, *secret_names()}
        env = {name: value for name, value in os.environ.items() if name not in gone}
        for name, value in os.environ.items():
            if name.lower() in ("http_proxy", "https_proxy") and "@" in value:
                env[name] = self.address
            elif name in env:
                env[name] = ADDRESS_WITH_LOGIN.sub(rf"{self.address}/via/\1/", value)
        env["no_proxy"] = env["NO_PROXY"] = f"127.0.0.1,{env.get('no_proxy', '')}".strip(",")
        env["UV_DEFAULT_INDEX"] = env["PIP_INDEX_URL"] = f"{self.address}/simple"
        return env

    def reachable(self, address: str) -> str:
        """The address by which the installer can get that file."""
        if address.startswith("file:") or origin(address) in self.logins.by_origin:
            return f"{self.address}/via/{LOGIN.sub('', address).replace('://', '/', 1)}"
        return address

    def page(self, package: str) -> str | None:
        """That of the first index which has the package. An index that fails ends the search."""
        pins = self.spec["pins"]
        matching = [index for each, index in pins.items() if fnmatch.fnmatch(package, each)]
        pinned = [pins[package]] if package in pins else matching[:1]
        for name in pinned or self.order:
            try:
                if name not in self.places:
                    raise ValueError("the project does not define it; a patch cannot add an index")
                page = self.page_at(name, package)
                if page:
                    return page
                if pinned:
                    raise ValueError("it has no such package")
            except (OSError, ValueError) as error:
                shown = LOGIN.sub("", name)
                self.problems[package] = f"{package} cannot be had from the index {shown}: {error}."
                return None
        return None

    def page_at(self, name: str, package: str) -> str | None:
        place, is_flat = LOGIN.sub("", self.places[name]), name in self.spec["flat"]
        place = f"file://{os.path.abspath(place)}" if "://" not in place else place
        address = place if is_flat else f"{place.rstrip('/')}/{package}/"
        if address.startswith("file:"):
            folder = Path(unquote(urlsplit(address).path))
            files = [f for f in sorted(folder.glob("*")) if project_of(f.name) == package]
            text = "".join(f'<a href="file://{quote(str(f))}">{f.name}</a>' for f in files)
        else:
            request = urllib.request.Request(address, headers={"Accept": "text/html"})
            try:
                with self.opener.open(request, timeout=TIMEOUT_S) as reply:
                    text, address = reply.read().decode(errors="replace"), reply.url
            except HTTPError as error:
                if error.code == 404:
                    return None
                raise
        names = []

        def absolute(link: re.Match[str]) -> str:
            target = urljoin(address, html.unescape(link[2] or link[3] or link[4] or ""))
            names.append(project_of(urlsplit(target).path.rpartition("/")[2]))
            return f'{link[1]}"{html.escape(self.reachable(target))}"'

        text = LINK.sub(absolute, re.sub(r"<base\s[^>]*>", "", text))
        return text if package in names or (names and not is_flat) else None


class IndexHandler(BaseHTTPRequestHandler):
    """Answers for /simple/PACKAGE/ and /via/SCHEME/HOST/PATH, and stands in for the proxy."""

    server: Index

    def do_GET(self) -> None:
        try:
            if self.path.startswith("/simple/"):
                self.send_page(self.server.page(project_name(self.path.split("/")[2])))
            elif self.path.startswith("/via/file/"):
                self.send_file(Path(unquote(self.path[len("/via/file/") :])).resolve())
            else:
                self.pass_on(re.sub(r"^/via/(https?)/", r"\1://", self.path))
        except HTTPError as error:
            self.send_error(error.code)
        except (OSError, ValueError):
            self.send_error(502)

    do_HEAD = do_GET

    def do_POST(self) -> None:
        """Git fetches with one. No other may pass, since a login can often publish too."""
        if self.path.endswith("/git-upload-pack"):
            self.do_GET()
        else:
            self.send_error(405)

    def do_CONNECT(self) -> None:
        proxy = urlsplit(
            self.server.proxy if "://" in self.server.proxy else f"//{self.server.proxy}"
        )
        with socket.create_connection((proxy.hostname, proxy.port or 80), TIMEOUT_S) as remote:
            head = f"Host: {self.path}\r\nProxy-Authorization: {login_of(proxy.geturl())}"
            remote.sendall(f"CONNECT {self.path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
            other = {remote: self.connection, self.connection: remote}
            while True:
                ready = select.select(list(other), [], [], TIMEOUT_S)[0]
                data = ready[0].recv(1 << 16) if ready else b""
                if not data:
                    return
                other[ready[0]].sendall(data)

    def send_page(self, page: str | None) -> None:
        if page is None:
            self.send_error(404)
        else:
            self.send_content(page.encode(), "text/html")

    def send_file(self, file: Path) -> None:
        if file.parts[1:2] == ("workspace",):  # and so not this process's own /proc/self
            self.send_content(file.read_bytes(), "application/octet-stream")
        else:
            self.send_error(404)

    def send_content(self, content: bytes, kind: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def pass_on(self, address: str) -> None:
        if not address.startswith(("http://", "https://")):
            raise ValueError(address)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        headers = {name: self.headers[name] for name in PASSED_ON if name in self.headers}
        request = urllib.request.Request(address, body, headers)
        with self.server.opener.open(request, timeout=TIMEOUT_S) as reply:
            self.send_response(200)
            for name in ("Content-Type", "Content-Length", "Content-Encoding"):
                if name in reply.headers:
                    self.send_header(name, reply.headers[name])
            self.end_headers()
            if self.command != "HEAD":
                shutil.copyfileobj(reply, self.wfile)

    def log_message(self, format: str, *args: Any) -> None:
        """The installer says what failed."""


def project_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def start(spec: dict[str, Any]) -> Index | None:
    """None if the installer can go to the usual index by itself."""
    has_credentials = "COUNCIL_LOGINS" in os.environ
    if has_credentials:
        # Other processes can then read neither this one's memory nor its variables.
        if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0):
            raise SystemExit("The credentials cannot be kept from packages' builds here.")
        for name in (".netrc", ".npmrc", ".yarnrc.yml"):
            Path.home().joinpath(name).unlink(missing_ok=True)
    named = {
        *spec["places"].values(),
        *(spec["places"].get(i, i) for i in spec["pins"].values()),
    }
    if not has_credentials and named <= {USUAL}:
        return None
    index = Index(spec)
    threading.Thread(target=index.serve_forever, daemon=True).start()
    return index
