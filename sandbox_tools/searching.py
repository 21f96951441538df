"""glob_search and content_search, on ripgrep."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from sandbox_tools.globs import Glob
from sandbox_tools.pages import Row, page, whole_words
from sandbox_tools.root import Root
from sandbox_tools.signatures import ToolError

_DEADLINE_S = 60
_PATHS_AT_ONCE = 200
_CUT = " [... omitted end of long line]"
_NOTHING = "No matches (ignored, binary and secret files are not searched)."
_WALK = (
    "--no-config", "--hidden", "--no-ignore-dot", "--no-messages", "--no-ignore-messages",
    "--path-separator=/", "--glob=!.git",
    "--glob=!*\n*",  # such a name would read as two results, and slip past the secret list
)  # fmt: skip
_MATCHES = (
    "--null", "--line-number", "--with-filename", "--no-heading", "--crlf",
    "--max-columns=300", "--max-columns-preview",
)  # fmt: skip


def files(root: Root, ripgrep: str, pattern: str = "") -> Iterator[str]:
    return (path for path, _ in _search(root, ripgrep, Glob(root, pattern), ["--files"]))


def glob_search(root: Root, ripgrep: str, pattern: str, offset: int = 0) -> str:
    rows = ((path, 0, path) for path in files(root, ripgrep, pattern))
    return page(rows, offset, "files") or "No file matches (ignored and secret files are left out)."


def content_search(root: Root, ripgrep: str, pattern: str, glob: str = "", offset: int = 0) -> str:
    def rows() -> Iterator[Row]:
        options = [*_MATCHES, "--regexp", pattern]
        for path, match in _search(root, ripgrep, Glob(root, glob), options):
            number, _, text = match.partition(":")
            if number.isdecimal():  # else it is a remark about a binary file
                if text.endswith(_CUT):
                    text = f"{whole_words(text.removesuffix(_CUT))} [cut; use read_file]"
                yield path, int(number), f"{path}:{number}: {text}"

    return page(rows(), offset, "matches") or _NOTHING


def _search(
    root: Root, ripgrep: str, glob: Glob, options: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Each result in a file that fits the glob and is not withheld: its path, and the rest."""
    command = [ripgrep, *_WALK, *options]
    if not _in_repository(root.path):
        command.append("--no-require-git")
        if glob.folder == root.path:
            command.append("--no-ignore-parent")
    if glob.names:
        command += [*(f"--type-add=wanted:{name}" for name in glob.names), "--type=wanted"]
    prefix = "" if glob.folder == root.path else root.relative(glob.folder) + "/"
    ignored = _shown_though_ignored(root, prefix)
    walks = [["."]] + [
        ["--no-ignore", *ignored[first : first + _PATHS_AT_ONCE]]
        for first in range(0, len(ignored), _PATHS_AT_ONCE)
    ]
    seen: set[str] = set()
    for walk in walks:
        below, wanted = "", False
        for line in _output([*command, *walk], str(glob.folder)):
            name, has_match, rest = line.removeprefix("./").partition("\0")
            if name != below:
                below, wanted = name, name not in seen and glob.matches(name)
                wanted = wanted and not root.against(prefix + name, asked_for=bool(has_match))
                if ignored:
                    seen.add(name)
            if wanted:
                yield prefix + name, rest


def _shown_though_ignored(root: Root, prefix: str) -> list[str]:
    """Where ripgrep must be sent, from the folder `prefix`. It would follow a symlink there."""
    paths = []
    for path in root.sight.shown_though_ignored() if root.sight else ():
        whole = root.path / path
        if prefix.startswith(f"{path}/"):
            return ["."]
        is_plain = os.path.realpath(whole) == str(whole) and (whole.is_file() or whole.is_dir())
        if is_plain and path.startswith(prefix) and "\n" not in path:
            paths.append(f"./{path.removeprefix(prefix)}")
    return paths


def _in_repository(folder: Path) -> bool:
    """Dotfiles in the home folder do not count: such a repository often ignores `*`."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    return any((top / ".git").exists() for top in (folder, *folder.parents) if top != home)


def _output(command: Sequence[str], folder: str) -> Iterator[str]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
    ) as process:
        assert process.stdout and process.stderr
        deadline = threading.Timer(_DEADLINE_S, process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            for line in process.stdout:
                yield line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
            complaint = process.stderr.read(2_000).decode(errors="replace").strip()
        finally:
            deadline.cancel()
    if process.returncode < 0:
        raise ToolError("The search took too long or was stopped; narrow it with a glob.")
    if process.returncode == 2 and complaint:
        raise ToolError(f"{complaint}\nEscape ( ) [ ] {{ }} with a backslash to match them.")
