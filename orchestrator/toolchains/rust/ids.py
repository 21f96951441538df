"""How Rust's tests are named: `cargo::FILE::NAME`, where FILE is the root of the test's target."""

import re

CARGO = "cargo"
FEATURES = "features"
"""Comes before the id of a test that ran with optional features."""
_GROUP = re.compile(rf"(?:{FEATURES}::)?{CARGO}::[^:]*")
_DOCTEST = re.compile(rf"{_GROUP.pattern}::doc[ \[]")


def group_id(path: str) -> str:
    """For a target's root file or a package's folder, given from the repository's root."""
    return f"{CARGO}::{path}" if path else CARGO


def group_of(test: str) -> str:
    """Empty for a test of another language."""
    return found[0] if (found := _GROUP.match(test)) else ""


def is_doctest(test: str) -> bool:
    """Each is compiled whenever it runs."""
    return _DOCTEST.match(test) is not None
