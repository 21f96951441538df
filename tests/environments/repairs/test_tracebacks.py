"""The frames of a Python traceback."""

import pytest

from orchestrator.environments.repairs.tracebacks import (
    after_last_frame,
    first_import_errors,
    frames,
)

PACKAGES = "/opt/venv/lib/python3.11/site-packages"


@pytest.mark.parametrize(
    ("text", "shown", "function", "package", "is_in_project"),
    [
        ('File "/workspace/shop/a.py", line 3, in <module>', "shop/a.py:3", "<module>", None, True),
        ("shop/a.py:3: in total", "shop/a.py:3", "total", None, True),
        ("shop/a.py:3: KeyError", "shop/a.py:3", "", None, True),
        (f'E   File "{PACKAGES}/kombu/a.py", line 7', "kombu/a.py:7", "", "kombu", False),
        (f"..{PACKAGES}/six.py:7: in run", "six.py:7", "run", "six", False),
        ("/usr/lib/python3.11/os.py:9: in get", "/usr/lib/python3.11/os.py:9", "get", None, False),
    ],
)  # fmt: skip
def test_both_forms_of_a_frame_are_read(text, shown, function, package, is_in_project):
    (frame,) = frames(text)

    assert (str(frame), frame.function, frame.package) == (shown, function, package)
    assert frame.is_in_project is is_in_project


@pytest.mark.parametrize("before", ["", "a.py:1: in one\n  one()\nb.py:2: in two"])
def test_the_message_is_what_follows_the_last_frame(before):
    assert after_last_frame(f"{before}\nE  KeyError: 'A'") == "\nE  KeyError: 'A'"


def import_error(test, module, message):
    return f"{test}:1: in <module>\n{module}:9: in <module>\nE   {message}"


@pytest.mark.parametrize(
    "later",
    [
        "AttributeError: partially initialized module 'shop' has no attribute 'proxy'",
        "AttributeError: partially initialized module 'shop' from '/a.py' has no attribute 'proxy'",
        "InvalidRequestError: Table 'users' is already defined for this MetaData instance.",
        "RuntimeError: populate() isn't reentrant",
    ],
)
def test_an_import_that_fails_for_what_an_earlier_try_left_gets_the_error_of_that_try(later):
    unrelated = import_error("test_a.py", "mail.py", "KeyError: 'MAIL'")
    first = import_error("test_b.py", "shop/__init__.py", "KeyError: 'TOKEN'")
    second = import_error("test_c.py", "shop/__init__.py", later)
    own = import_error("test_d.py", "shop/__init__.py", "KeyError: 'OTHER'")
    deeper = import_error("shop/__init__.py", "shop/models.py", later)

    assert first_import_errors([second, unrelated, first, own, deeper]) == {second: first}
    assert first_import_errors([second, unrelated]) == {}
