"""How the errors read of tests that need what no sandbox has."""

import re

NEEDS_DOCKER = re.compile(
    r"docker\.errors|DockerException|Docker (environment|daemon)|docker\.sock"
)
NEEDS_A_BROWSER = re.compile(
    r"playwright install|Cypress binary is missing|Could not find Chrome|NoSuchDriverException"
    r"|driver' executable needs to be in PATH"
)
NEEDS_INTERNET = re.compile(
    r"failure in name resolution|Name or service not known|Network is unreachable|EAI_AGAIN"
    r"|\bENOTFOUND|ENETUNREACH|NameResolutionError|UnknownHostException|no such host|dns error"
    r"|getaddrinfo|Could not resolve host|server misbehaving",
    re.IGNORECASE,
)
_SOURCE_LINE = re.compile(r"^(    |>).*", re.MULTILINE)
_ASSERTION = re.compile(r"Assertion(Failed)?Error|^E +assert ", re.MULTILINE)


def needs_what_no_sandbox_has(error: str) -> bool:
    """A test that got as far as a failed assertion may only be quoting such words."""
    said = "" if _ASSERTION.search(error) else _SOURCE_LINE.sub("", error)
    return any(sign.search(said) for sign in (NEEDS_DOCKER, NEEDS_A_BROWSER, NEEDS_INTERNET))
