"""Lists of dependencies that only older installers accept."""

import pytest

from orchestrator.toolchains.python.scripts.council_metadata import (
    in_valid_form,
    unreadable_release,
)


@pytest.mark.parametrize(
    ("dependency", "valid"),
    [
        ("pytz (>dev)", "pytz"),
        ("msg (<=0.29.*)", "msg<=0.29"),
        ("msg (~=1.*)", "msg>=1"),
        ("kombu[redis] (<5.0,==4.*); extra == 'a'", "kombu[redis]<5.0,==4.*; extra == 'a'"),
        ("kit @ https://example.invalid/kit.whl", "kit @ https://example.invalid/kit.whl"),
        ("git+https://example.invalid/kit.git", "git+https://example.invalid/kit.git"),
    ],
)
def test_a_limit_is_put_right_and_an_address_is_kept(dependency, valid):
    assert in_valid_form(dependency) == valid


@pytest.mark.parametrize(("name", "release"), [("celery", "celery==4.2"), ("-ilocal", None)])
def test_only_a_name_is_taken_from_an_error(name, release):
    assert unreadable_release(f"Metadata for `{name}`\n (v4.2) could not be parsed") == release
