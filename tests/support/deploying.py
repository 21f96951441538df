"""Talking to the server over HTTP, and clearing up after a product that ran elsewhere."""

import json
from contextlib import closing, suppress

import anyio
import docker
import httpx2
from fastmcp import Client
from fastmcp.client.transports import StreamableHttpTransport

from orchestrator.config.sandbox import EngineSettings, SandboxSettings
from orchestrator.sandbox.docker.engine import DockerEngine
from orchestrator.sandbox.engine import STORE_LABEL, Tenant
from orchestrator.sandbox.images.catalogue import Recipe, ensure_image
from tests.support.host import PATIENCE_S

TOKEN = "canary-7c1e94b2d06f48a3b5e8"
STORE_ID = "SELECT value FROM meta WHERE key = 'store_id'"


class Remote:
    """A host on the other side of HTTP. Every call is a new connection."""

    def __init__(self, url):
        self.url = url

    def client(self, **options):
        transport = StreamableHttpTransport(f"{self.url}/mcp", auth=TOKEN)
        return Client(transport, timeout=PATIENCE_S, **options)

    def call(self, tool, /, **arguments):
        async def ask():
            async with self.client() as client:
                return await client.call_tool(tool, arguments, raise_on_error=False)

        return json.loads(anyio.run(ask).content[0].text)

    def request(self, method, path, **options):
        return httpx2.request(method, self.url + path, timeout=60, trust_env=False, **options)

    def is_healthy(self):
        with suppress(httpx2.TransportError):
            return self.request("GET", "/health").is_success
        return False


def local_engine():
    return DockerEngine(EngineSettings(), SandboxSettings(), Tenant("deploy-tests", "deploy-tests"))


def built(recipe):
    return anyio.run(ensure_image, local_engine(), Recipe(recipe), print)


def remove_volumes(store_id):
    with closing(docker.from_env()) as client:
        for volume in client.volumes.list(filters={"label": f"{STORE_LABEL}={store_id}"}):
            with suppress(docker.errors.APIError):
                volume.remove()
