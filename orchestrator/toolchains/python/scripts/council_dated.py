"""Installs the releases of an earlier day, as far as they can still be had."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import council_partial

MOST_TRIES = 6
UNUSABLE = re.compile(r"([\w.-]+)[<>=]\S+ has a non-PEP 625")
"""uv reads no archive such as Twisted's `.tar.bz2`."""
ANY_DAY = "9999-01-01"

if TYPE_CHECKING:  # Python 3.8 cannot evaluate it
    Attempt = Callable[[list[str], list[str], list[str]], str | None]
    """Installs the requirements under the constraints, with uv's options. Gives the error."""


def options_for(error: str) -> list[str]:
    """Those that may get past it. uv goes back to ever older releases until one fails to build."""
    said = " ".join(error.split())
    later = (f"--exclude-newer-package={name}={ANY_DAY}" for name in UNUSABLE.findall(said))
    wheels = (f"--only-binary={name}" for name in council_partial.UNBUILT.findall(said))
    return [*wheels, *later]


def install(day: str, lines: list[str], attempt: Attempt) -> list[str] | None:
    """The names of the packages that are left for a later day. None if those are too many."""
    options = [f"--exclude-newer={day}T23:59:59Z"]
    for _ in range(MOST_TRIES):
        error = attempt(lines, [], options)
        if error is None:
            return [each.split("=")[1] for each in options if each.endswith(ANY_DAY)]
        more = [each for each in dict.fromkeys(options_for(error)) if each not in options]
        if not more:
            break
        options += more
    missing = council_partial.leave_out(
        lines, error or "", lambda part, barred: attempt(part, barred, options)
    )
    return None if missing is None else [council_partial.name_of(line) for line in missing]
