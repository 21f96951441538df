"""A pytest plugin for the runs of line evidence, which are many and short.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from typing import Any

import council_tracer  # noqa: F401 - where nothing is installed, no .pth file loads it
import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    # Workers take longer to start than a few tests to run, and a second tracer would displace ours.
    options = early_config.known_args_namespace
    if hasattr(options, "numprocesses"):
        args += ["-n0"]
    if getattr(options, "cov_source", None):
        options.cov_source = []


def pytest_sessionstart(session: Any) -> None:
    if os.environ.pop("COUNCIL_STOP", None):
        session.config.option.maxfail = 1
