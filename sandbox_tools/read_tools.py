"""read_file, list_dir, and the two searches on ripgrep. Each answers with one page."""

from __future__ import annotations

import fnmatch
import heapq
import os
import re
import subprocess
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from sandbox_tools.root import Root
from sandbox_tools.signatures import ToolError

LINE_CHARACTERS = 2_000
_CHARACTERS_WITH_LIMIT = 50_000
_BLOCK = 65_536
PAGE_ROWS = 200
PAGE_CHARACTERS = 8_000
_OPEN_WORD = re.compile(r"(?<=[^\w+/=.:@%-])[\w+/=.:@%-]{1,200}\Z", re.ASCII)

Row = tuple[str, int, str]
"""A path and a line number to sort by, then the text to show."""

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
_WILDCARD = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{([^{}]*)\}")
_MAX_ALTERNATIVES = 64


def read_file(root: Root, path: str, offset: int = 1, limit: int = 0, column: int = 1) -> str:
    """Lines end at a line feed only, so that their numbers are ripgrep's and an editor's."""
    with open_text(root.file(path)) as stream:
        if "\0" in stream.read(8_192):
            raise ToolError(
                f"{path} is binary or UTF-16, not UTF-8 text, so it is not shown; "
                "content_search can search UTF-16."
            )
        stream.seek(0)
        first = max(offset, 1)
        skipped = skip_lines(stream, first - 1)
        room = _CHARACTERS_WITH_LIMIT if limit else PAGE_CHARACTERS
        shown: list[str] = []
        for number, line in enumerate(_lines(stream, max(column, 1)), first):
            row = f"{number}\t{line}"
            room -= len(row) + 1
            if room < 0 or len(shown) == (limit or PAGE_ROWS):
                shown.append(f"[More lines follow; go on with offset={number}]")
                break
            shown.append(row)
    if skipped and not shown:
        raise ToolError(f"{path} ends at line {skipped}; use a smaller offset.")
    return "\n".join(shown) or "[The file is empty]"


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace", newline="\n")


def skip_lines(stream: TextIO, count: int) -> int:
    """Moves past `count` lines, or all that there are, and says how many that was."""
    for skipped in range(count):
        if not (piece := stream.readline(_BLOCK)):
            return skipped
        while piece and not piece.endswith("\n"):
            piece = stream.readline(_BLOCK)
    return count


def _lines(stream: TextIO, column: int) -> Iterator[str]:
    """The part of each line that starts at `column`, without ever holding a whole long line."""
    while piece := stream.readline(_BLOCK):
        before, kept = column - 1, ""
        while piece:
            kept += piece[before : before + LINE_CHARACTERS + 2 - len(kept)]
            before = max(before - len(piece), 0)
            piece = "" if piece.endswith("\n") else stream.readline(_BLOCK)
        line = kept.removesuffix("\n").removesuffix("\r")
        if len(line) > LINE_CHARACTERS:
            head = whole_words(line[:LINE_CHARACTERS])
            line = f"{head} [line cut; go on with column={column + len(head)}]"
        yield line


def list_dir(root: Root, path: str = ".", offset: int = 0) -> str:
    folder = root.resolve(path)
    if not folder.is_dir():
        if folder.exists():
            raise ToolError(f"{path} is not a folder; use read_file.")
        raise ToolError(f"{path} does not exist; list its parent or use glob_search.")
    return page(_entries(root, folder), offset, "entries") or "[The folder is empty]"


def _entries(root: Root, folder: Path) -> Iterator[Row]:
    prefix = "" if folder == root.path else root.relative(folder) + "/"
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink() and not root.shows(prefix + entry.name):
                continue
            name = prefix + entry.name + ("/" if os.path.isdir(entry) else "")
            if not root.against(name):
                yield name, 0, name


def whole_words(head: str) -> str:
    """The start of a cut text, less its last word: half a secret would not be recognised."""
    word = _OPEN_WORD.search(head, max(len(head) - 200, 0))
    return head[: word.start()] if word else head


def page(rows: Iterable[Row], offset: int, noun: str) -> str:
    """The sorted rows after the first `offset`. Empty only if there are no rows at all."""
    total = 0

    def counted() -> Iterator[Row]:
        nonlocal total
        for row in rows:
            total += 1
            yield row

    shown: list[str] = []
    size = 0
    for _, _, text in heapq.nsmallest(offset + PAGE_ROWS, counted())[offset:]:
        size += len(text) + 1
        if shown and size > PAGE_CHARACTERS:
            break
        shown.append(text)
    end = offset + len(shown)
    if end < total:
        shown.append(f"[{noun} {offset + 1}-{end} of {total}; go on with offset={end}]")
    elif total and not shown:
        shown.append(f"[There are only {total} {noun}; use a smaller offset]")
    return "\n".join(shown)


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
    for path in root.visibility.shown_though_ignored() if root.visibility else ():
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
        is_late = threading.Event()  # on Windows, a killed search exits like one with no match

        def stop() -> None:
            is_late.set()
            process.kill()

        deadline = threading.Timer(_DEADLINE_S, stop)
        deadline.daemon = True
        deadline.start()
        try:
            for line in process.stdout:
                yield line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
            complaint = process.stderr.read(2_000).decode(errors="replace").strip()
        finally:
            deadline.cancel()
    if is_late.is_set() or process.returncode < 0:
        raise ToolError("The search took too long or was stopped; narrow it with a glob.")
    if process.returncode == 2 and complaint:
        raise ToolError(f"{complaint}\nEscape ( ) [ ] {{ }} with a backslash to match them.")


class Glob:
    """Without a slash it matches a name at any depth; a folder's name matches all within it."""

    def __init__(self, root: Root, pattern: str) -> None:
        self._negated = pattern.startswith("!")
        self.folder, rest = (root.path, pattern[1:]) if self._negated else _split(root, pattern)
        if "/" not in pattern and rest != "**":
            rest = f"**/{rest}"
        if ".." in rest.split("/"):
            raise ToolError(f"{pattern} holds `..`; give a glob relative to the root.")
        self._alternatives = [
            (text + "**" if text.endswith("/") else text).split("/") for text in _expand(rest)
        ]

    @property
    def names(self) -> list[str]:
        """Simple globs, one of which every match's file name fits. Empty if any name may."""
        names = [parts[-1] for parts in self._alternatives]
        simple = all(re.fullmatch(r"[\w.*-]+", name) and "**" not in name for name in names)
        return names if simple and not self._negated else []

    def matches(self, below: str) -> bool:
        names = below.split("/")
        return any(_fits(parts, names) for parts in self._alternatives) != self._negated


def _split(root: Root, pattern: str) -> tuple[Path, str]:
    if not set(pattern) & set("*?{") and (whole := root.resolve(pattern)).is_dir():
        return whole, "**"
    parts = pattern.split("/")
    fixed = 0
    # Brackets may be part of a real folder's name, as in `app/[id]/page.tsx`.
    while fixed < len(parts) - 1 and (
        not _WILDCARD.search(parts[fixed]) or root.resolve("/".join(parts[: fixed + 1])).is_dir()
    ):
        fixed += 1
    start = "/".join(parts[:fixed])
    if not (folder := root.resolve(start)).is_dir():
        raise ToolError(f"There is no folder {start}; check the glob with list_dir.")
    return folder, "/".join(parts[fixed:])


def _expand(pattern: str) -> list[str]:
    pending, done = [pattern], []
    while pending:
        text = pending.pop()
        if braces := _BRACES.search(text):
            before, after = text[: braces.start()], text[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        else:
            done.append(text)
        if len(pending) + len(done) > _MAX_ALTERNATIVES:
            raise ToolError("The glob has too many alternatives in braces; use fewer.")
    return done


def _fits(parts: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}  # how many of the names the parts so far can account for
    for part in parts:
        if part == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {
                n + 1
                for n in reached
                if n < len(names) and (names[n] == part or fnmatch.fnmatchcase(names[n], part))
            }
    return len(names) in reached
