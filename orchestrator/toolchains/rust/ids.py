"""How Rust's tests are named: `cargo::FILE::NAME`, where FILE is the root of the test's target."""

CARGO = "cargo"
FEATURES = "features"
"""Comes before the id of a test that ran with optional features."""


def group_id(path: str) -> str:
    """For a target's root file or a package's folder, given from the repository's root."""
    return f"{CARGO}::{path}" if path else CARGO
