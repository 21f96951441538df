"""Installs are tested in the same engines and base image as the sandbox."""

from tests.sandbox.conftest import base, local, make_engines

__all__ = ["base", "local", "make_engines"]
