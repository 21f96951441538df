"""Our lines in a repository's pre-push hook. The user's own lines stay, and get git's input."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from orchestrator.domain.errors import ConfigError, UsageError

EMPTY_SCRIPT = b"#!/bin/sh\n"
_BLOCK = re.compile(rb"^# expert-council: begin\n.*?^# expert-council: end\n", re.M | re.S)
_COMMAND = re.compile(rb"^ *printf .*? \| (.*?) \|\| \[ \$\? .*$", re.M)
_SHELL = re.compile(rb"#!.*\b(ba|da|k|z)?sh\b[^\r]*")
# Other hooks may be links to the same script. A program that is gone, or that cannot start, must
# not stop every push. Python ends a traceback with exit code 1 too, so the start is tried first.
_LINES = """\
# expert-council: begin
case ${{0##*/}} in pre-push*)
  pushed_refs=$(cat)
  if {command} --help >/dev/null 2>&1; then
    printf '%s\\n' "$pushed_refs" | {command} || [ $? -ne 1 ] || exit 1
  elif [ -e {program} ]; then
    echo 'Expert Council gave no verdict. It cannot start; install it again.' >&2
  fi
  if [ -n "$pushed_refs" ]; then exec <<PUSHED_REFS
$pushed_refs
PUSHED_REFS
  fi
esac
# expert-council: end
"""


def script_path(folder: Path) -> Path:
    """Asks git with the user's own settings, since `core.hooksPath` may be among them."""
    asked = ["git", "rev-parse", "--git-path", "hooks/pre-push"]
    answer = subprocess.run(asked, cwd=folder, capture_output=True, check=False)
    if answer.returncode:
        raise UsageError(f"{folder} is not in a git repository; run this in your project.")
    return Path(os.path.normpath(folder / os.fsdecode(answer.stdout).removesuffix("\n")))


def with_our_lines(path: Path, script: bytes, command: Sequence[str]) -> bytes:
    """They come first, since the user's may end in `exit` or `exec`."""
    lines = _LINES.format(program=shlex.quote(command[0]), command=shlex.join(command))
    script = without_our_lines(script) or EMPTY_SCRIPT
    if b"\0" not in script and not script.startswith(b"#!"):  # git gives such a file to sh
        return os.fsencode(lines) + script
    first, _, rest = script.partition(b"\n")
    if not _SHELL.fullmatch(first):
        raise ConfigError(
            f"{path} is no shell script, so nothing was changed; have it run "
            f"`{shlex.join(command)}` with its own input, and fail if that does."
        )
    return first + b"\n" + os.fsencode(lines) + rest


def without_our_lines(script: bytes) -> bytes:
    return _BLOCK.sub(b"", script)


def our_command(script: bytes) -> str | None:
    block = _BLOCK.search(script)
    found = _COMMAND.search(block[0]) if block else None
    return os.fsdecode(found[1]) if found else None
