"""Shell commands: which files one runs, and the pieces that several toolchains use."""

import re
import shlex
from collections.abc import Iterator, Sequence
from importlib import resources
from itertools import accumulate

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.folders import TreeFolder, join, relative, within

_STARTS_NEXT = re.compile(
    r"[;&|(]+|\w+=.*|exec|then|do|source|\.|run|-[eux]+"
    r"|(\S*/)?((ba|da|z)?sh|python[\d.]*|node|ruby|perl|php|elixir|deno|bun|tsx)"
)
_BETWEEN_COMMANDS = re.compile(r"[;&|]+|[<>]?\(|\)[;&|)]*")
_BEFORE_A_SCRIPT = re.compile(
    rf"{_STARTS_NEXT.pattern}|-.*|env|time|timeout|\d+[smh]?|uv|poetry|pdm"
)
_GOES_UP = re.compile(r"(?<!\.)\.\.(/|$)")
_FOR_A_REPORT = re.compile(r"--[\w-]*(xml|report|html)[\w-]*=")
_CHECK = re.compile(
    r"test|check|verify|accept|spec|lint|\bci\b|(make|just|rake|task)file", re.IGNORECASE
)
TASK_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "rake": ("Rakefile",),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
}


def run_scripts(command: str, folder: TreeFolder) -> set[str]:
    """The scripts that `command` starts, and the checks that its shell scripts start in turn."""
    found = set(_started(command, folder))
    waiting = list(found)
    while waiting:
        path = waiting.pop()
        if path.endswith(".sh") or "." not in path.rpartition("/")[2]:
            more = set(filter(is_check, _started(folder.text(path), folder))) - found
            found |= more
            waiting += more
    return found


def last_scripts(command: str) -> list[str]:
    """The paths at which the program may lie whose exit status is that of `command`."""
    text = command.strip().rstrip(";")
    words = _words(text if re.search(r"[<$]\(", text) else text.rstrip(")"))[:-1]
    ends = [index + 1 for index, word in enumerate(words) if _BETWEEN_COMMANDS.fullmatch(word)]
    words = words[max(ends, default=0) :]
    for before, word in zip(["", *words], words, strict=False):
        if before == "-c":
            return last_scripts(word)
        if before == "-m":
            return [word.replace(".", "/") + end for end in (".py", "/__main__.py")]
        if not (_BEFORE_A_SCRIPT.fullmatch(word) or before in ("-W", "-X")):
            return [word]
    return []


def only_folder_of(command: str) -> str:
    """The one that it starts by entering. Empty if it does not, or if any part may be elsewhere."""
    words = _words(command)[:-1]
    if words[:2] in (["sh", "-c"], ["bash", "-c"]):
        return only_folder_of(words[2]) if len(words) == 3 else ""
    if words[:1] == ["("]:
        words = [] if _goes_on_after_its_subshell(words) else words[1:]
    if words[:1] != ["cd"] or len(words) < 2 or {"cd", "pushd", "&"}.intersection(words[2:]):
        return ""
    folder = join(WORKSPACE, words[1])
    paths = (join(folder, word) for word in words[2:] if not word.startswith("-"))
    leaves = any(within(path, WORKSPACE) and not within(path, folder) for path in paths)
    leaves |= any(_GOES_UP.search(word) and not _FOR_A_REPORT.match(word) for word in words[2:])
    return "" if leaves or not within(folder, WORKSPACE) else relative(folder, WORKSPACE)


def _goes_on_after_its_subshell(words: Sequence[str]) -> bool:
    """A pipe does not count, since what reads the output runs no test."""
    marks = " ".join(word for word in words if re.fullmatch(r"[;&|()]+", word))
    depths = accumulate((mark == "(") - (mark == ")") for mark in marks)
    end = next((at for at, depth in enumerate(depths) if depth == 0), len(marks))
    return bool(re.search(r"[;&]|\|\|", marks[end:]))


def ignored_paths(command: str, folder: str) -> list[str]:
    """What one of our own pytest commands leaves out, if it runs in `folder`."""
    options = (word for word in shlex.split(command) if word.startswith("--ignore="))
    return [join(folder, option.removeprefix("--ignore=")) for option in options]


def is_check(path: str) -> bool:
    """By its name. Any other script that a check starts may be the program under test."""
    return bool(_CHECK.search(path))


def _started(script: str, folder: TreeFolder) -> Iterator[str]:
    words = _words(script)
    for before, word in zip([";", *words], words, strict=False):
        if before == "-c" and word != script:
            yield from _started(word, folder)
        named = [join(word)] if _STARTS_NEXT.fullmatch(before) else []
        yield from folder.paths.intersection((*named, *TASK_FILES.get(word, ())))


def _words(command: str) -> list[str]:
    words = []
    for line in command.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words += [*lexer, ";"]
        except ValueError:  # a quote that goes on in the next line
            words += [*line.split(), ";"]
    return words


def helpers(*names: str) -> dict[str, str]:
    """For `ToolchainPlan.helpers`."""
    folder = resources.files("orchestrator.toolchains") / "helpers"
    return {name: folder.joinpath(name).read_text("utf-8") for name in names}


def in_folder(folder: str, command: str) -> str:
    end = "\n)" if "\n" in command else ")"  # a here-document ends with its line
    return f"(cd {shlex.quote(f'./{folder}')} && {command}{end}" if folder else command


def link_files(source: str, target: str) -> str:
    """A command that gives a tool a writable cache, made of links to a read-only one."""
    return f"mkdir -p {target} && if [ -d {source} ]; then cp -rsn {source}/. {target}; fi"


def keep_lock(name: str, deps: str) -> str:
    """A command for the install's end: the versions chosen now are the only ones there offline."""
    return f"if [ -f {name} ]; then cp {name} {deps}/; fi"


def bring_lock(name: str, deps: str) -> str:
    return f"if [ ! -e {name} ] && [ -f {deps}/{name} ]; then cp {deps}/{name} .; fi"
