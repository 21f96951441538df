"""The paths that a shell script works out from its own place. Pure."""

import posixpath
import re

from orchestrator.domain.tools import WORKSPACE

_OWN_PATH = re.compile(r"\$(?:0|BASH_SOURCE)\b|\$\{(?:0|BASH_SOURCE(?:\[0\])?)(?P<folder>%/\*)?\}")
_PATH = rf"""(?:-- )?"?(?P<path>{WORKSPACE}[\w./"-]*)"""
_OF_A_PATH = re.compile(
    rf"(?:\$\(|`) *(?:(?P<dirname>dirname)|realpath|readlink -[fem]|cd(?: -P)?) {_PATH}"
    r"(?(dirname)|(?:(?: *(?:[&2]?> */dev/null|2>&1))* *(?:&&|;) *pwd(?: -P)?)?) *[)`]"
)
_TOP = re.compile(r"\$\(git rev-parse --show-toplevel\)")
_PLAIN = re.compile(r"[\w./-]{1,200}")
_DEEPEST = 5


def with_known_paths(script: str, path: str) -> str:
    """`path` is the script's own, from the repository's root."""
    if not _PLAIN.fullmatch(path):
        return script
    own = f"{WORKSPACE}/{path}"
    script = _OWN_PATH.sub(lambda found: posixpath.dirname(own) if found["folder"] else own, script)
    script = _TOP.sub(WORKSPACE, script)
    for _ in range(_DEEPEST):
        script = _OF_A_PATH.sub(_result, script)
    return script


def _result(found: re.Match[str]) -> str:
    path = posixpath.normpath(found["path"].replace('"', ""))
    return posixpath.dirname(path) if found["dirname"] else path
