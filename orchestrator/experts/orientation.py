"""What an expert is told of its project unasked: conventions, a map, and the tests that are red.

What is known at the start goes into the first message. The rest is added to a later tool result,
so that no message changes after it was sent, which would miss the provider's cache.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from orchestrator.domain.tools import WORKSPACE, ProjectToolbox
from orchestrator.support.text import even_cap, first_bytes, one_line
from sandbox_tools.read_tools import whole_words

CONVENTION_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
CONVENTION_BYTES = 12_000
"""For the first message, and as much again for all the later ones."""
MAP_BYTES = 2_000
RED_TEST_BYTES = 1_500
_FULL_BUDGET_FROM_TOKENS = 32_000
_LEAST_USEFUL_BYTES = 200
_MOST_FILES = 12
_MAP_DEPTH = 3
_ROW = re.compile(r"^\d+\t(.*)$", re.MULTILINE)
_IMPORT = re.compile(r"^@(\S+)[ \t]*$", re.MULTILINE)
_PATH = re.compile(r"[\w./-]+")


class Orientation:
    """One attempt's. Files are read with the expert's own tools, so what is withheld stays so."""

    def __init__(self, tools: ProjectToolbox, window: int | None) -> None:
        self._tools = tools
        self._share = min((window or _FULL_BUDGET_FROM_TOKENS) / _FULL_BUDGET_FROM_TOKENS, 1)
        self._paths: frozenset[str] = frozenset()
        self._considered: set[str] = set()
        self._told: set[str] = set()
        self._visited: list[str] = []
        self._room = int(CONVENTION_BYTES * self._share)
        self._told_of_tests = False

    async def at_start(self, task: str, subfolder: str) -> list[str]:
        self._paths = frozenset(await self._tools.paths())
        words = {word.rstrip(".").removeprefix("./") for word in _PATH.findall(task)}
        named = {posixpath.join(start, word) for word in words for start in ("", subfolder)}
        places = [f"{subfolder}/", *sorted(named & self._paths)]
        conventions = await self._conventions(places, self._room)
        layout = repository_map(self._paths, int(MAP_BYTES * self._share), subfolder)
        return [*conventions, *filter(None, [layout]), *self._red_tests()]

    def note_visit(self, path: str) -> None:
        """The expert has read or written this file."""
        self._visited.append(posixpath.relpath(posixpath.join(WORKSPACE, path), WORKSPACE))

    async def news(self) -> list[str]:
        """What has become known, or begun to apply, since it was last asked."""
        visited, self._visited = self._visited, []
        conventions = await self._conventions(visited, self._room)
        self._room -= sum(len(text.encode()) for text in conventions)
        return [*conventions, *self._red_tests()]

    def _red_tests(self) -> list[str]:
        tests = self._tools.red_tests
        if self._told_of_tests or not tests:
            return []
        self._told_of_tests = True
        names = _fitting(map(one_line, tests), int(RED_TEST_BYTES * self._share))
        rest = [f"and {len(tests) - len(names)} more"] if len(names) < len(tests) else []
        heading = "These tests failed before any change. Mend only those that the task is about:"
        return ["\n".join([heading, *names, *rest])]

    async def _conventions(self, places: Iterable[str], room: int) -> list[str]:
        """Those of each folder above the places, outermost first. No file is given twice."""
        folders = dict.fromkeys(folder for place in places for folder in _folders_above(place))
        pending = [(folder, folder + name) for folder in folders for name in CONVENTION_FILES]
        found: list[tuple[str, str, str]] = []
        while pending and len(found) < _MOST_FILES:
            folder, path = pending.pop(0)
            if path in self._considered or path not in self._paths:
                continue
            self._considered.add(path)
            text = await self._read(path)
            # In CLAUDE.md, a line such as `@docs/style.md` stands for that file.
            imports = (posixpath.join(posixpath.dirname(path), n) for n in _IMPORT.findall(text))
            pending[:0] = [(folder, posixpath.normpath(name)) for name in imports]
            if _IMPORT.sub("", text).strip() and folder + text not in self._told:
                self._told.add(folder + text)
                found.append((folder, path, text))
        cap = even_cap([len(text.encode()) for *_, text in found], room)
        return [_convention(folder, path, text, cap) for folder, path, text in found]

    async def _read(self, path: str) -> str:
        outcome = await self._tools.call("read_file", {"path": path, "limit": 2_000})
        return "\n".join(_ROW.findall(outcome.text)).strip() if outcome.ok else ""


def _convention(folder: str, path: str, text: str, cap: int) -> str:
    heading = f"The project's conventions{folder and f' for {folder}'}"
    if len(text.encode()) > cap:
        if cap < _LEAST_USEFUL_BYTES:
            return f"{heading} are in {path}."
        text = f"{whole_words(first_bytes(text, cap))}\n[Cut; read the rest in {path}]"
    return f"{heading}, from {path}:\n{text}"


def _folders_above(path: str) -> list[str]:
    """Each ends in a slash, but for the root, which is empty."""
    return ["", *(path[: slash.end()] for slash in re.finditer("/", path))]


def repository_map(paths: Iterable[str], room: int, focus: str = "") -> str:
    """A line for each folder, as far down as there is room. The way to `focus` comes first."""
    children: dict[str, Counter[str]] = {}
    for path in paths:
        for folder in _folders_above(path):
            name, slash, _ = path[len(folder) :].partition("/")
            children.setdefault(folder, Counter())[name + slash] += 1
    focus = f"{focus}/" if focus else ""

    def rank(folder: str) -> tuple[int, bool, int, str]:
        distance = 0 if focus.startswith(folder) else 1 if folder.startswith(focus) else 2
        return distance, folder.startswith("."), folder.count("/"), folder

    def line(folder: str) -> str:
        # Folders first, and dot files last, since those are what a long line can do without.
        names = sorted(children[folder], key=lambda n: (n[0] == ".", n[-1] != "/", n))
        entries = (f"{n} ({children[folder][n]})" if n[-1] == "/" else n for n in names)
        shown = _fitting(map(one_line, entries), room // (3 if folder in ("", focus) else 8))
        rest = [f"{len(names) - len(shown)} more"] if len(shown) < len(names) else []
        return f"{one_line(folder) or './'}: {', '.join([*shown, *rest])}"

    deepest = focus.count("/") + _MAP_DEPTH
    folders = sorted((folder for folder in children if folder.count("/") <= deepest), key=rank)
    lines = sorted(_fitting(map(line, folders), room), key=lambda row: (row[:3] != "./:", row))
    return "\n".join(["The files, with the number in each folder:", *lines]) if lines else ""


def _fitting(items: Iterable[str], room: int) -> Sequence[str]:
    """The first items, as many as fit into that many bytes."""
    kept = []
    for item in items:
        room -= len(item.encode()) + 2
        if room < 0:
            break
        kept.append(item)
    return kept
