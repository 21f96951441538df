"""Packages that a project needs without naming them. Pure."""

import re
from collections.abc import Sequence

from packaging.version import Version

from orchestrator.toolchains.python.requirement_lines import EXACT, name_of

_PLUGIN_OPTIONS = {
    r"--cov\b": "pytest-cov",
    r"(?<![\w-])-n ?(auto|logical|\d)|--numprocesses|--dist\b": "pytest-xdist",
    r"--timeout\b": "pytest-timeout",
    r"asyncio_mode": "pytest-asyncio",
    r"DJANGO_SETTINGS_MODULE": "pytest-django",
    r"--benchmark-": "pytest-benchmark",
}
_SYSTEM_PACKAGES = {
    "psycopg": "libpq5",
    "psycopg2": "libpq-dev",
    "psycopg-c": "libpq-dev",
    "mysqlclient": "libmariadb-dev-compat",
    "python-magic": "libmagic1",
    # Its users often hide a failed import, so that no error names these.
    **dict.fromkeys(("opencv-python", "opencv-contrib-python"), "libgl1 libglib2.0-0"),
}
_FIRST_PSYCOPG2_WHEEL = {"3.10": "2.9.2", "3.11": "2.9.5", "3.12": "2.9.9", "3.13": "2.9.10"}


def pytest_plugins(configuration: str) -> list[str]:
    """Those without which pytest would refuse this configuration."""
    return [name for sign, name in _PLUGIN_OPTIONS.items() if re.search(sign, configuration)]


def system_packages_for(lines: Sequence[str], pins: Sequence[str], python: str) -> tuple[str, ...]:
    """Waiting for their errors would cost a second install."""
    names = {*map(name_of, lines)}
    driver = (EXACT.fullmatch(x) for x in (*lines, *pins) if name_of(x) == "psycopg2-binary")
    first_wheel = Version(_FIRST_PSYCOPG2_WHEEL.get(python, "0"))
    if any(exact and Version(exact[1]) < first_wheel for exact in driver):
        names.add("psycopg2")
    if any(re.match(r"psycopg(\[.*|[-_])binary", line, re.IGNORECASE) for line in lines):
        names.discard("psycopg")
    needed = (packages for name, packages in _SYSTEM_PACKAGES.items() if name in names)
    return tuple(sorted({*" ".join(needed).split()}))
