"""Pointing from the terminal to a run's page."""

from orchestrator.cli.views.terminal import console, text
from orchestrator.config.paths import Paths
from orchestrator.page.address import current_address


def link_to_page(paths: Paths, execution_id: str) -> None:
    """Only while the page is up, and without the secret, since agents and logs keep this."""
    if address := current_address(paths):
        link = text(f"On the page: {address.of_run(execution_id)}", "dim")
        console(stderr=True).print(link, soft_wrap=True)
