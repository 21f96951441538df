"""read_file and list_dir."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from sandbox_tools.pages import PAGE_CHARACTERS, PAGE_ROWS, Row, page, whole_words
from sandbox_tools.root import Root
from sandbox_tools.signatures import ToolError

LINE_CHARACTERS = 2_000
_CHARACTERS_WITH_LIMIT = 50_000
_BLOCK = 65_536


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
