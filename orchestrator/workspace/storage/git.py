"""The one way to run git on the host: no hook, filter, monitor, signer, transport or user setting.

The git directory is always named, so git never looks for one, and never asks who owns it.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from orchestrator.domain.errors import WorkspaceError
from orchestrator.support.text import clamp, one_line

_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "TMPDIR", "SYSTEMROOT")
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_TERMINAL_PROMPT": "0",
}
# These outrank a repository's own settings. Filters and signers are kept out by running only
# plumbing that never calls them.
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.quotePath=false",
)


class GitFailed(WorkspaceError):
    """A git command ended with an error. `said` is git's own message."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said


@dataclass(frozen=True, slots=True)
class Git:
    """Runs git commands on one repository."""

    directory: Path
    work_tree: Path | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    on_failure: Callable[[], str] = lambda: "fix that and try again"
    """Called when a command fails. It returns the remedy."""

    def run(
        self, *arguments: str, feed: Iterable[bytes] = (), accept: Container[int] = (0,)
    ) -> bytes:
        """What the command prints. `feed` is streamed, so it may be larger than memory."""
        with tempfile.TemporaryFile() as output:
            with self._process(arguments, subprocess.PIPE, output, accept) as process:
                assert process.stdin is not None
                with suppress(BrokenPipeError), process.stdin:  # the exit status says why
                    process.stdin.writelines(feed)
            output.seek(0)
            return output.read()

    def records(self, *arguments: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return split_records(self.run(*arguments))

    def line(self, *arguments: str) -> str | None:
        """The answer to a question that git may have no answer to."""
        return os.fsdecode(self.run(*arguments, accept=(0, 1, 128))).removesuffix("\n") or None

    def succeeds(self, *arguments: str) -> bool:
        quiet = subprocess.DEVNULL
        with self._process(arguments, quiet, quiet, range(256)) as process:
            return process.wait() == 0

    def blobs(self, ids: Iterable[str]) -> Iterator[bytes | None]:
        """Each object's content in turn, or None if it is missing."""
        wanted = list(ids)
        if not wanted:
            return
        with tempfile.TemporaryFile() as request:
            request.write(as_lines(wanted))
            request.seek(0)
            with self._process(("cat-file", "--batch"), request, subprocess.PIPE, (0,)) as process:
                assert process.stdout is not None
                while header := process.stdout.readline().split():
                    if header[-1] == b"missing":
                        yield None
                    else:
                        content = process.stdout.read(int(header[-1]))
                        if len(content) < int(header[-1]):
                            break  # git met a damaged object, and its exit status says so
                        yield content
                        process.stdout.read(1)

    @contextmanager
    def _process(
        self,
        arguments: tuple[str, ...],
        stdin: int | IO[bytes],
        stdout: int | IO[bytes],
        accept: Container[int],
    ) -> Iterator[subprocess.Popen[bytes]]:
        command = ["git", f"--git-dir={self.directory}"]
        if self.work_tree:
            command.append(f"--work-tree={self.work_tree}")
        for setting in _SETTINGS:
            command += ["-c", setting]
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        with tempfile.TemporaryFile() as errors:
            try:
                process = subprocess.Popen(
                    [*command, *arguments],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=errors,
                    cwd=self.work_tree or self.directory,
                    env={**inherited, **_ENVIRONMENT, **self.environment},
                    process_group=0,  # Ctrl-C is for us: git must finish storing the patch
                )
            except FileNotFoundError as error:
                if error.filename not in ("git", None):  # Windows names no file
                    raise
                raise WorkspaceError("git is not on the PATH; install it.") from error
            with process:
                yield process
            if process.returncode not in accept:
                errors.seek(0)
                said = clamp(one_line(errors.read().decode(errors="replace")), 400)
                raise GitFailed(
                    f"git failed in {self.directory} ({said}); {self.on_failure()}.", said
                )


def split_records(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def as_lines(ids: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in ids).encode()


def repository_at(root: Path) -> Git:
    return Git(root / ".git", root)
