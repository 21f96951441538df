"""Variables as shells, compose files and `.env` files write them. Pure."""

import io
import re
from collections.abc import Mapping

from dotenv.parser import parse_stream

UNKNOWN = "\ufffc"
"""Stands in a text for a value that only the CI system has, such as a secret."""
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
MAY_LEAVE_OUT_TESTS = re.compile(
    r"(?<![A-Z])(QUICK|FAST|ONLY|NO|WITHOUT|EXCLUDE)(?![A-Z])|SKIP|SLOW"
)
"""Found in the name of a variable."""
NEVER_GUESSED = re.compile(r"_(MODULE|SETTINGS|CONFIGURATION)$|SKIP|UPDATE|SNAPSHOT|RECORD|REGEN")
"""These choose the code that is loaded, or may keep a test from checking anything."""
_REFERENCE = re.compile(r"\$\$|\$(\w+)|\$\{(\w+)(?:(:?[-?+])([^}]*))?\}", re.ASCII)
_LONGEST_VALUE = 4_000
# These belong to the machine that a project's file describes, or to how the sandbox
# installs packages and reads results.
_NOT_TAKEN = re.compile(
    r"PATH|HOME|USER|SHELL|TERM|TMPDIR|BASH_ENV|IFS|VIRTUAL_ENV|PYTHON(HOME|HASHSEED|STARTUP)"
    r"|(SHELL|BASH)OPTS"
    r"|PYTHONOPTIMIZE"  # it removes assertions
    r"|PYTEST_(PLUGINS|ADDOPTS|DISABLE_PLUGIN_AUTOLOAD)|NODE_(OPTIONS|PATH)|JAVA_HOME|DISPLAY"
    r"|GO(FLAGS|PROXY|PATH|ROOT|CACHE|MODCACHE|TOOLCHAIN|OS|ARCH)|RUST(C_\w+|DOC\w+|FLAGS|UP_\w+)"
    r"|(COUNCIL|LD|PIP|UV|POETRY|TOX|NPM_CONFIG|YARN|CARGO|BUNDLE|GIT|DOCKER|COMPOSE)_\w*"
    # Those of GitHub Actions. Any other, such as GITHUB_CLIENT_ID, is an application's setting.
    r"|GITHUB_(ACTIONS?|ACTOR|ENV|EVENT|JOB|OUTPUT|PATH|RUN|SHA|STATE|STEP|WORKFLOW|WORKSPACE"
    r"|(HEAD_|BASE_)?REF|REPOSITORY|(API|GRAPHQL|SERVER)_URL)(_\w+)?"
    r"|TOXENV|COVERAGE_\w+|\w*COLORS?(_FORCE)?|\w+_PROXY",
    re.IGNORECASE,
)
_DOCKERS_HOST = re.compile(r"(?<![\w.])172\.17\.0\.1(?![\w.]|/\d\d\b)")
"""Where a job's container finds the job's services."""
_NOT_KNOWN_HERE = re.compile(f"[{UNKNOWN}\0]|^/(usr|opt|home)/")


def may_be_set(name: str) -> bool:
    return bool(NAME.fullmatch(name)) and not _NOT_TAKEN.fullmatch(name)


def is_on(value: str) -> bool:
    return value.lower() in ("1", "true", "yes", "on")


def for_the_sandbox(env: Mapping[str, str]) -> dict[str, str]:
    """Without what would steer the sandbox, or has a meaning only on another machine."""
    return {
        name: _DOCKERS_HOST.sub("localhost", value)
        for name, value in env.items()
        if may_be_set(name) and not _NOT_KNOWN_HERE.search(value)
    }


def substitute(text: str, known: Mapping[str, str], missing: str | None = None) -> str:
    """A variable that is not known becomes `missing`, or by default stays as it is written."""

    def value(found: re.Match[str]) -> str:
        name, operator = found[1] or found[2], found[3] or ""
        if not name:
            return "$"
        if operator.endswith("+"):
            return found[4] if known.get(name) else ""
        if operator.endswith("-"):
            return known.get(name) or found[4]
        return known.get(name, found[0] if missing is None else missing)

    # Values that refer to each other could double in length with each line.
    return _REFERENCE.sub(value, text[:_LONGEST_VALUE])[:_LONGEST_VALUE]


def read_dotenv(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value is not None:
            values[binding.key] = substitute(binding.value, values)
    return values
