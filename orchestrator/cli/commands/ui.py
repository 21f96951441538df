"""The command that opens the page."""

import os
import sys
import threading
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.cli.options import with_services
from orchestrator.cli.views.terminal import console, text, warn
from orchestrator.config.loading import load_configuration
from orchestrator.config.paths import Paths
from orchestrator.domain.errors import UsageError
from orchestrator.domain.platforms import require_posix
from orchestrator.page.address import Address, current_address, opener_file

_LOOPBACK = "127.0.0.1"
_HIGHEST_PORT = 65_535


def ui(
    *,
    port: int = 0,
    no_open: bool = False,
    host: str = _LOOPBACK,
    hide_secret: bool = False,
    config: Path | None = None,
) -> int:
    """Open a local page on which to review, answer and apply runs.

    If the page is up already, this prints its address and ends.

    Example: `expert-council ui --port 8767 --no-open`

    Parameters
    ----------
    port
        The port to listen on; 0 takes a free one.
    no_open
        Only print the address.
    host
        The address to listen on. The page does not speak TLS.
    hide_secret
        Print the address without its secret, for a service whose output is logged.
    config
        The configuration file.
    """
    require_posix()
    if not 0 <= port <= _HIGHEST_PORT:
        raise UsageError(f"--port {port} is no port; give one from 1024 to {_HIGHEST_PORT}.")
    if not (host := host.strip("[] ").lower()):
        raise UsageError("--host is empty; give an address of this machine, or leave it out.")
    configuration = load_configuration(config, os.environ)

    def announce(address: Address, remark: str) -> None:
        print(address.home if hide_secret else address.with_secret, flush=True)
        if hide_secret:
            remark += " Run `expert-council ui` beside it for the address with its secret."
        console(stderr=True).print(text(remark, "dim"), soft_wrap=True)
        if not no_open:
            _open_browser(address, configuration.paths)

    if address := current_address(configuration.paths):
        if port not in (0, used := urlsplit(address.origin).port):
            raise UsageError(f"The page is up on port {used}; stop it, or leave out --port.")
        if host not in (_LOOPBACK, urlsplit(address.origin).hostname):
            raise UsageError(f"The page is up at {address.origin}; stop it, or leave out --host.")
        announce(address, "The page is up already.")
        return 0

    from orchestrator.page.serving import serve_page
    from orchestrator.server.listening import is_loopback

    if not is_loopback(host):
        warn(f"Whoever can reach {host} and learns the secret can read and patch your projects.")

    def on_ready(address: Address) -> None:
        # A browser that was not running may not return until it is closed.
        remark = "The page is up. Ctrl-C stops it."
        threading.Thread(target=announce, args=(address, remark), daemon=True).start()

    with_services(configuration, lambda services: serve_page(services, host, port, on_ready))
    return 0


def _open_browser(address: Address, paths: Paths) -> None:
    # With no display, Python would start a text browser in this terminal.
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    if sys.platform != "linux" or any(os.environ.get(name) for name in variables):
        webbrowser.open(opener_file(address, paths).as_uri())
