"""Rust: Cargo, and the tests that lie inside source files."""
