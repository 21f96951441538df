"""Which errors of a new test say that it needs what no sandbox has."""

import pytest

from orchestrator.domain.sandbox_limits import needs_what_no_sandbox_has


@pytest.mark.parametrize(
    ("error", "is_lacking"),
    [
        ("E   ValueError: no file\n\nE   selenium.exceptions.NoSuchDriverException: x", True),
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", True),
        ("docker.errors.DockerException: Error while fetching server API version", True),
        ("E   assert 'Could not resolve host' == 'Try again'", False),
        (">   hosts = socket.getaddrinfo(name)\nE   TypeError: missing argument 'port'", False),
    ],
)
def test_only_the_error_itself_counts(error, is_lacking):
    assert needs_what_no_sandbox_has(error) is is_lacking
