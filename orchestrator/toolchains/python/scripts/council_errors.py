"""Reading the errors of an install."""

from __future__ import annotations

import re

NOT_REACHED = re.compile(r"Failed to fetch|error sending request|Request failed|Connection\w*Error")
PIN = r"([a-z0-9-]+==[\w.!+]*\w)"
UNAVAILABLE = re.compile(
    rf"(?:Failed to build `|no version of ){PIN}"
    rf"|{PIN} (?:has (?:no (?:usable )?wheels|\w+ metadata)|depends on Python)"
)
ERROR = re.compile(r"[Ee]rror: |cannot find -l|: (command )?not found")
KEPT_OF_AN_ERROR, MOST_FIRST_ERRORS = 1500, 5
OLDER_BUILD_TOOLS = {
    r"from 'setuptools|named '(pkg_resources|setuptools\.)|dash-separated": "setuptools<70",
    r"use_2to3|'(extras_require|install_requires)' must be a": "setuptools<58",
    r"cython_sources|Cython\.Compiler\.Errors": "cython<3",
}
"""By the error that an old package's build gives with the newest ones."""


def older_build_tools(error: str, tried: list[str]) -> list[str]:
    found = (tool for sign, tool in OLDER_BUILD_TOOLS.items() if re.search(sign, error))
    return [tool for tool in found if tool not in tried] if "Failed to build" in error else []


def shortened(error: str) -> str:
    """Its end, after the first errors. Pages of a compiler's warnings may follow those."""
    error = error.strip()
    end = last_words(error, KEPT_OF_AN_ERROR)
    earlier = error[: len(error) - len(end)].splitlines()
    first = dict.fromkeys(last_words(line.strip(), 300) for line in earlier if ERROR.search(line))
    return "\n".join([*list(first)[:MOST_FIRST_ERRORS], end])


def last_words(text: str, length: int) -> str:
    """Only whole ones, since a secret that is cut in two would not be masked."""
    return text if len(text) <= length else re.sub(r"^\S*", "", text[-length:])


def unavailable(pins: list[str], error: str) -> str | None:
    """The locked version that cannot be had, as opposed to one that conflicts with another."""
    found = UNAVAILABLE.search(" ".join(error.split()))
    pin = found and (found[1] or found[2])
    return pin if pin in pins and not NOT_REACHED.search(error) else None
