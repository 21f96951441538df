"""Errors of installs, and their causes."""

import pytest

from orchestrator.environments.repairs.diagnosis import (
    causes_of_install_error,
)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("Error: pg_config executable not found.", "without libpq-dev"),
        ("FileNotFoundError: No such file or directory: 'exiftool'", "libimage-exiftool-perl"),
        ("a.c:3:10: fatal error: rare/kit.h: No such file or directory", "the header rare/kit.h"),
        ("fatal error: lber.h: No such file or directory", "without libldap2-dev"),
        (
            "the current Python version (3.11.2) does not\n  satisfy Python>=3.12 and",
            "Python 3.12 or later",
        ),
        ("the current Python version (3.7.12) does not satisfy Python>=3.8", "Python 3.8 or later"),
        ("a cannot be had from the index shop: Name or service not known", "own index shop"),
        (
            "a cannot be had from the index https://shop.test/s3cret/: Name or service not known",
            "The index at shop.test cannot",
        ),
        (
            "a cannot be had from the index https://token:a/b@shop.test: Name or service not known",
            "The package registry cannot",
        ),
        (
            "a cannot be had from the index https://pypi.shop.test: Name or service not known",
            "The index at pypi.shop.test cannot",
        ),
        ("curl error 6 while downloading a: C  \n  ould not resolve", "registry cannot be reached"),
        ("npm error Exit handler never called!", "registry cannot be reached"),
        ("at sun.net.HttpURLConnection.plainConnect0(A.java:1)", "registry cannot be reached"),
        ("error sending request for url\n dns error", "registry cannot be reached"),
    ],
)
def test_install_errors(error, cause):
    (found,) = causes_of_install_error(error)

    assert cause in found.text


def test_a_package_at_an_address_is_not_blamed_on_the_registry():
    error = "Failed to download: dns error"
    (cause,) = causes_of_install_error(error, "kit @ https://code.invalid/kit.zip")
    assert cause.text == "Its address cannot be reached."
    assert "registry cannot" in causes_of_install_error(error, "kit==1")[0].text


@pytest.mark.parametrize(
    "error",
    [
        "a library that provides `longintrepr.h` for `httptools`",
        "a.c:1:1: fatal error: longintrepr.h: No such file or directory",
        "open('README.rst', 'rU').read()\nValueError: invalid mode: 'rU'",
    ],
)
def test_a_build_that_needs_what_python_has_removed_names_an_older_python(error):
    (cause,) = causes_of_install_error(error)
    assert cause.repair is None and cause.remedy.endswith('python: "3.10"')


@pytest.mark.parametrize(
    "error",
    [
        "Because there is no version of\n  shop-kit==0.5.2 and you require it",
        "Because shop-kit was not found in the package registry",
    ],
)
def test_a_release_that_the_registry_lacks_is_called_that(error):
    (cause,) = causes_of_install_error(error)
    assert cause.text == "The registry has no such release of shop-kit."


def test_a_pin_that_lacks_a_header_is_told_of_system_packages_first():
    error = "Failed to build `kit==2.0`\na.c:3:10: fatal error: rare/kit.h: No such file"
    header, pin = causes_of_install_error(error, "kit==2.0")
    assert "under `packages`" in header.remedy and "kit>2.0" in pin.remedy
