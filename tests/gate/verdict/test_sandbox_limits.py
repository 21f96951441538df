"""Which errors of a new test say that it needs what no sandbox has."""

import pytest

from orchestrator.domain.sandbox_limits import needs_what_no_sandbox_has
from orchestrator.gate.verdict.evidence import Edits
from tests.support.evidence import EDITED, decision, run


@pytest.mark.parametrize(
    ("error", "is_lacking"),
    [
        ("E   ValueError: no file\n\nE   selenium.exceptions.NoSuchDriverException: x", True),
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", True),
        ("docker.errors.DockerException: Error while fetching server API version", True),
        ('    a_test.go:9: Get "https://a.test": dial tcp: lookup a.test: no such host', True),
        ("TypeError: fetch failed\n  [cause]: Error: getaddrinfo EAI_AGAIN a.test", True),
        ("called `Result::unwrap()` on an `Err` value: Connect(dns error)", True),
        ('    a_test.go:9: message is "", want "no such host"', False),
        ("    a_test.go:9: dial tcp 127.0.0.1:8080: connect: connection refused", False),
        ("lookup = <MagicMock name='getaddrinfo'>\nE   Failed: DID NOT RAISE", False),
        ("E   NameError: name 'getaddrinfo' is not defined", False),
        ("E   assert 'Could not resolve host' == 'Try again'", False),
        (">   hosts = socket.getaddrinfo(name)\nE   TypeError: missing argument 'port'", False),
    ],
)
def test_only_the_error_itself_counts(error, is_lacking):
    assert needs_what_no_sandbox_has(error) is is_lacking


@pytest.mark.parametrize(
    ("before", "own", "verdict", "is_named"),
    [
        ("+a", "+a -b", "needs-review", True),
        ("+a +b", "+a -b", "failed", False),
        ("+a -b", "+a -u.py::b", "needs-review", False),
    ],
    ids=["new", "broken", "moved"],
)
def test_only_a_new_test_is_excused(before, own, verdict, is_named):
    runs = (run(each, detail="OSError: Network is unreachable") for each in (before, before, own))
    result = decision(*runs, edits=EDITED if "u.py" in own else Edits(added=("t.py",)))
    assert (result.verdict, "the internet" in result.reason) == (verdict, is_named)
