"""What a project's own Dockerfiles set and install, which its tests may take for granted."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from orchestrator.environments.ci.commands import commands_of
from orchestrator.environments.ci.installs import system_packages
from orchestrator.environments.ci.job import Step
from orchestrator.environments.variables import (
    MAY_LEAVE_OUT_TESTS,
    for_the_sandbox,
    is_on,
    substitute,
)
from orchestrator.toolchains.folders import TreeFolder, join, relative, within

_INSTRUCTION = re.compile(r"^[ \t]*(FROM|ARG|ENV)[ \t]+(.*)", re.IGNORECASE | re.MULTILINE)
_RUN = re.compile(r"^[ \t]*RUN(?:[ \t]+--\S+)*[ \t]+(.*)", re.IGNORECASE | re.MULTILINE)
_FOLDER_OR_RUN = re.compile(
    r"^[ \t]*(WORKDIR|RUN)(?:[ \t]+--\S+)*[ \t]+(.*)", re.IGNORECASE | re.MULTILINE
)
_STAGE_OR_COMMAND = re.compile(r"^[ \t]*(FROM|CMD)[ \t]+(.*)", re.IGNORECASE | re.MULTILINE)
_OFFICIAL_IMAGE = re.compile(r"(?:^|[/ ])(python|node|ruby|php|golang|rust):(\d[\d.]*)")
_STAGE_FOR_TESTS = re.compile(r"\sAS\s+(unit[-_]?)?test(s|ing|er)?\s*$", re.IGNORECASE)
_SWITCH_FOR_TESTS = re.compile(r"(?!.*(DISABLE|IGNORE))(\w*_)?TEST\w*")
_LONGEST_PATH = 200


def dockerfile_variables(top: TreeFolder, roots: Sequence[str]) -> dict[str, str]:
    """A value that depends on something unknown is left out."""
    found: dict[str, str] = {}
    for root in dict.fromkeys(["", *roots]):
        for instruction, rest in _INSTRUCTION.findall(_instructions(top.into(root))):
            words = substitute(rest, found) if instruction.upper() == "FROM" else rest
            pairs = [(n, substitute(v, found)) for n, v in _set_by(instruction.upper(), words)]
            found.update((name, value) for name, value in pairs if value and "$" not in value)
    return found


def variables_set_in(dockerfile: str) -> dict[str, str]:
    """Those that `ENV` gives a plain value, in the last stage."""
    found: dict[str, str] = {}
    for instruction, rest in _INSTRUCTION.findall(_on_single_lines(dockerfile)):
        found = {} if instruction.upper() == "FROM" else found
        found.update(_set_by("ENV", rest) if instruction.upper() == "ENV" else ())
    return {name: value for name, value in found.items() if "$" not in value}


def default_command(dockerfile: str, stage: str = "") -> str:
    """That of the last stage, if none is named. A stage has that of the one that it builds on."""
    commands, current = dict[str, str](), ""
    for instruction, rest in _STAGE_OR_COMMAND.findall(_on_single_lines(dockerfile)):
        if instruction.upper() == "CMD":
            commands[current] = _as_shell_line(rest.strip())
        elif words := [word.lower() for word in rest.split() if not word.startswith("--")]:
            current = words[-1]
            commands[current] = commands.get(words[0], "")
    return commands.get(stage.lower() or current, "")


def _as_shell_line(command: str) -> str:
    """Docker gives whatever is no JSON list to a shell."""
    with suppress(ValueError, RecursionError):
        if isinstance(words := json.loads(command), list):
            return shlex.join(map(str, words))
    return command


def switches_for_tests(top: TreeFolder) -> dict[str, str]:
    """The variables named for tests that a stage with a name such as `tests` turns on.

    Any other variable may describe the image, or a server beside it. Only the root's Dockerfile is
    read, since a patch decides which other projects are tested.
    """
    found, is_for_tests = dict[str, str](), False
    for instruction, rest in _INSTRUCTION.findall(_instructions(top)):
        if instruction.upper() == "FROM":
            is_for_tests = bool(_STAGE_FOR_TESTS.search(rest))
        elif is_for_tests and instruction.upper() == "ENV":
            found.update(_set_by("ENV", rest))
    return {
        name: value
        for name, value in for_the_sandbox(found).items()
        if _SWITCH_FOR_TESTS.fullmatch(name) and not MAY_LEAVE_OUT_TESTS.search(name)
        if is_on(value)
    }


def dockerfile_packages(project: TreeFolder) -> list[str]:
    """The Debian packages of all its stages. Without a Dockerfile, those of the repository's."""
    scripts = _RUN.findall(_instructions(project) or _instructions(project.top))
    return sorted({*system_packages(commands_of([Step(script=each) for each in scripts], {}))})


def dockerfile_folders(project: TreeFolder) -> set[str]:
    """Those that it makes in its last working folder, which stands for the project's root."""
    variables, working, made = dockerfile_variables(project, []), "/", set[str]()
    for instruction, rest in _FOLDER_OR_RUN.findall(_instructions(project)):
        known = substitute(rest, variables)
        if instruction.upper() == "WORKDIR":
            working = join(working, known.strip("\"' "))[:_LONGEST_PATH]
        elif "mkdir" in known:
            made.update(join(working, path) for path in _made_by(known))
    inside = (relative(path, working) for path in made if within(path, working))
    return {join(project.root, path) for path in inside if re.fullmatch(r"\w[\w./ -]*", path)}


def _made_by(script: str) -> Iterator[str]:
    for command in commands_of([Step(script=script)], {}):
        for before, word in pairwise(command.words if command.words[:1] == ["mkdir"] else ()):
            if not word.startswith("-") and not re.fullmatch(r"-\w*m|--mode", before):
                yield join(command.folder, word)


def _instructions(folder: TreeFolder) -> str:
    return _on_single_lines(folder.dockerfile)


def _on_single_lines(dockerfile: str) -> str:
    """Docker drops a comment's line even inside an instruction."""
    without_comments = re.sub(r"(?m)^[ \t]*#.*\n", "", dockerfile)
    return re.sub(r"\\[ \t]*\r?\n", " ", without_comments)


def _set_by(instruction: str, arguments: str) -> Iterator[tuple[str, str]]:
    if instruction == "FROM":
        if image := _OFFICIAL_IMAGE.search(arguments):  # each sets its language's version
            yield f"{image[1].upper()}_VERSION", image[2]
        return
    with suppress(ValueError):  # an open quote
        words = shlex.split(arguments)
        if words[1:] and "=" not in words[0]:
            yield words[0], " ".join(words[1:])
        else:
            pairs = (word.partition("=") for word in words)
            yield from ((name, value) for name, _, value in pairs if value)
