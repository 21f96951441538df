"""Serving the page until a signal says to stop."""

import signal
from collections.abc import Callable

import anyio
import uvicorn

from orchestrator.council.services import Services
from orchestrator.page.access import AccessCheck
from orchestrator.page.address import Address, published
from orchestrator.page.app import build_app
from orchestrator.page.rendering import load_templates
from orchestrator.server.listening import EVERY_INTERFACE, Server, accepted_hosts, joined, listen

_GRACE_SECONDS = 5


async def serve_page(
    services: Services, host: str, port: int, on_ready: Callable[[Address], None]
) -> None:
    hosts = accepted_hosts(host, services.configuration.environ)
    with (
        listen(host, port, "--port") as listener,
        anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
    ):
        reached_at = (
            {"0.0.0.0": "127.0.0.1", "::": "::1"}[host] if host in EVERY_INTERFACE else host
        )
        address = Address(f"http://{joined(reached_at, listener.getsockname()[1])}")
        config = uvicorn.Config(
            AccessCheck(build_app(services, address.prefix), address, hosts),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # it would hold the secret
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = Server(config)
        load_templates()
        services.redact("")  # its first call imports what every diff needs
        with published(address, services.paths):
            async with anyio.create_task_group() as serving:
                serving.start_soon(server.serve, [listener])
                on_ready(address)
                await anext(signals)
                server.should_exit = True
