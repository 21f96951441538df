"""The page in a process of its own, and a real browser to look at it."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from orchestrator.config.loading import Configuration
from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.services import Services
from tests.support.host import PATIENCE_S
from tests.support.product import COMMAND, REPOSITORY

# Chromium's own calls home end here, and no proxy of the developer's is asked.
_ONLY_LOOPBACK = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "Install chromium: `make chromium` does, on Debian."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=_ONLY_LOOPBACK, timeout=PATIENCE_S * 1000
        )
        yield browser
        browser.close()


@contextmanager
def served_page(environment):
    """Gives the address that `ui` prints."""
    command = [*COMMAND, "ui", "--no-open"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
    assert process.returncode == 0


@contextmanager
def served_store(folder):
    """A new store to write runs to, the address of its page, and the environment of that."""
    (config := folder / "config.yaml").write_text("budget: {daily_usd: 5}")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "PYTHONPATH": str(REPOSITORY),
        "EXPERT_COUNCIL_CONFIG": str(config),
        "EXPERT_COUNCIL_DATA_DIR": str(folder / "data"),
        "EXPERT_COUNCIL_BUILT_IN_ADDRESSES": "off",
    }
    paths = Paths.under(folder / "data")
    services = Services(Configuration(settings=Settings(), paths=paths, environ={}), tasks=None)
    try:
        with served_page(environment) as address:
            yield services, address, environment
    finally:
        services.owners.close()
        services.database.close()
