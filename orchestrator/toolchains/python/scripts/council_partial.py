"""Finds the largest part of a list of requirements that can be installed."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

MOST_TRIES = 40
UNBUILT = re.compile(r"Failed to build `([\w.-]+)==")

if TYPE_CHECKING:  # Python 3.8 cannot evaluate it
    Attempt = Callable[[list[str], list[str]], str | None]
    """Installs the requirements under the constraints. Gives the error, or None."""


def name_of(line: str) -> str:
    """For a bare address, the name that its package most likely has."""
    if re.match(r"[\w+]+://|[./]", line):
        egg = re.search(r"egg=([\w.-]+)", line)
        last = re.sub(r"(\.git)?/?(@[^/]*)?(#.*)?$", "", line).rpartition("/")[2]
        line = egg[1] if egg else re.split(r"-(?=\d)", last)[0]
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", line.strip())[0]).lower().strip("-")


def has_address(line: str) -> bool:
    return bool(re.match(r"[^;]*(@|://|\.(whl|zip|gz)\b)|[./]", line))


def is_named(line: str, error: str) -> bool:
    name = name_of(line).replace("-", "[-_.]+")
    return bool(re.search(rf"(?<![\w.-]){name}(?![\w-])", error, re.IGNORECASE))


def leave_out(lines: list[str], error: str, attempt: Attempt) -> dict[str, str] | None:
    """Each line that had to be left out, with its error. None if too little is left."""
    kept = [line for line in lines if line.startswith("-")]
    # What has an address goes first, since until it is in, what depends on it cannot be.
    packages = sorted((line for line in lines if line not in kept), key=has_address, reverse=True)
    own = [line for line in packages if name_of(line) != "pytest"]
    missing: dict[str, str] = {}
    waiting = split(packages, error)
    for _ in range(MOST_TRIES):
        if not waiting or 2 * len(missing) > len(own):
            break
        group = waiting.pop(0)
        absent = [line for line in packages if line not in kept + group]
        # A public namesake must never take the place of a package that has an address.
        barred = [f"{name_of(line)}<0" for line in absent if has_address(line) and name_of(line)]
        failure = attempt(kept + group, barred)
        if failure is None:
            kept += group
        elif len(group) > 1:
            waiting[:0] = split(group, failure)
        else:
            missing[group[0]] = failure
    lacks_runner = any(line not in own for line in missing)
    return None if waiting or lacks_runner or 2 * len(missing) > len(own) else missing


def split(group: list[str], error: str) -> list[list[str]]:
    """Those that the error names are tried apart from the rest, which saves most tries."""
    addressed = [line for line in group if has_address(line)]
    named = [line for line in group if is_named(line, error)]
    others = [line for line in group if line not in named]
    if addressed and len(addressed) < len(group):
        return [addressed, [line for line in group if line not in addressed]]
    half = len(group) // 2
    return [others, named] if named and others else [p for p in (group[:half], group[half:]) if p]


def alternatives(line: str, error: str, may_choose_wheels: bool) -> list[list[str]]:
    """What to try in turn in place of a line that gave that error.

    An old release often has no wheel for a later Python, and a new one none for an old Python.
    """
    bare = re.match(r"[\w.-]+(\[.*?\])?(?=\s*\(?[=<~])", line)
    unbuilt = UNBUILT.search(error)
    found = [[bare[0]]] if bare else []
    if unbuilt and may_choose_wheels and not has_address(line):
        found.insert(0, [line, f"--only-binary {unbuilt[1]}"])
    return found
