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
    r"|getaddrinfo|Could not resolve host|server misbehaving|Could not contact DNS servers",
    re.IGNORECASE,
)
_ERROR_LINE = re.compile(
    r"^(?:E |[\w.]*(?:[Ee]rror|Exception)\b| *\[cause\]: |.*\bdial tcp\b|.*an `Err` value: ).*",
    re.MULTILINE,
)
"""In the forms of Python, JavaScript, Go and Rust."""
_OF_THE_TEST = re.compile(r"(Assertion|AssertionFailed|Name)Error|^E +assert ", re.MULTILINE)


def needs_what_no_sandbox_has(output: str) -> bool:
    """Only errors count, since source lines and failed assertions may quote such words."""
    said = "\n".join(_ERROR_LINE.findall(output))
    signs = (NEEDS_DOCKER, NEEDS_A_BROWSER, NEEDS_INTERNET)
    return not _OF_THE_TEST.search(said) and any(sign.search(said) for sign in signs)
