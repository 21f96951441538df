"""What a command runs in turn: a task of make, just or invoke, a script or a container. Pure."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.environments.ci.commands import Command, commands_of, given_to_make, path_from
from orchestrator.environments.ci.docker_commands import in_container
from orchestrator.environments.ci.job import Step
from orchestrator.environments.ci.script_paths import with_known_paths
from orchestrator.environments.ci.task_files import invoke_steps, just_steps, make_steps
from orchestrator.environments.services.compose import OwnContainer
from orchestrator.environments.variables import UNKNOWN
from orchestrator.toolchains.folders import TreeFolder, decode, join
from orchestrator.toolchains.shell import TASK_FILES

FILES = {
    **{program: TASK_FILES[program] for program in ("make", "just")},
    **dict.fromkeys(("invoke", "inv"), ("tasks.py",)),
}
"""By the program that runs their tasks."""

_SHELL = re.compile(r"(/usr)?(/bin/)?(ba)?sh")
_SHEBANG = re.compile(r"#! *\S*(env +|/)(ba)?sh\b")
_ARGUMENTS = re.compile(r'("?)\$(?:[@*]|\{[@*](?::?-([^}]{0,200}))?\})\1')
_PLAIN_WORDS = re.compile(r"[\w@%+=:,./ -]{0,200}")
_DEEPEST = 4
_LONGEST_FILE = 60_000
_LONGEST_SCRIPTS = 20_000
_MOST_READ = 2_000_000
_MOST_COMMANDS = 3_000


@dataclass(slots=True)
class Follower:
    """Follows the commands of one repository, up to limits for all of them together."""

    top: TreeFolder
    containers: Mapping[str, OwnContainer]
    characters_read: int = 0
    commands_found: int = 0

    def follow(self, commands: Sequence[Command], depth: int = 0) -> list[Command]:
        """Each command, and after it those that it runs."""
        found = []
        for command in commands:
            has_room = self.characters_read < _MOST_READ and self.commands_found < _MOST_COMMANDS
            direct = list(self._run_by(command)) if has_room and depth < _DEEPEST else []
            self.commands_found += len(direct)
            inner = self.follow(direct, depth + 1)
            found += [replace(command, inner=tuple(inner)), *inner]
        return found

    def _text(self, path: str) -> str:
        text = decode(self.top.read(path))[:_LONGEST_FILE]
        self.characters_read += len(text)
        return text

    def _run_by(self, command: Command) -> Iterator[Command]:
        container, caller = command.container, command.caller or command
        if inside := in_container(command.words):
            container = inside.container
            usual = self.containers[container].command if container in self.containers else ""
            script = shlex.join(inside.words) or usual
            files = tuple(join(command.folder, path) for path in inside.env_files)
            steps = [Step(script=script, folder=command.folder, env=inside.env, env_files=files)]
        else:
            steps = list(_up_to_the_limit(self._of_task(command))) or self._of_shell(command)
        for each in commands_of(steps, command.env):
            yield replace(
                each,
                is_nested=each.is_nested or command.is_nested or not command.is_plain,
                env_files=(*command.env_files, *each.env_files),
                container=container,
                caller=caller,
            )

    def _of_task(self, command: Command) -> Iterator[Step]:
        program, *arguments = command.words
        if program not in FILES:
            return
        pairs = list(zip(["", *arguments], arguments, strict=False))
        folder = join(command.folder, *(word for option, word in pairs if option == "-C"))
        names = [word for option, word in pairs if option in ("-f", "--file", "--justfile")]
        paths = (join(folder, name) for name in names or FILES[program])
        text = self._text(next(filter(self.top.has, paths), ""))
        if program == "make":
            steps = make_steps(text, arguments, given_to_make(arguments, command.env), command.env)
        else:
            steps = (just_steps if program == "just" else invoke_steps)(text, arguments[:1])
        # What just makes of further arguments is not worked out.
        more = f" {UNKNOWN}" if program == "just" and arguments[1:] else ""
        for step in steps:
            files = tuple(join(folder, path) for path in step.env_files)
            yield replace(step, script=step.script + more, folder=folder, env_files=files)

    def _of_shell(self, command: Command) -> list[Step]:
        words = command.words
        if is_shell := _SHELL.fullmatch(words[0]):
            options = [word for word in words[1:3] if re.fullmatch(r"-[a-z]+", word)]
            words = words[1 + len(options) :]
            if words and "c" in "".join(options):
                return [Step(script=words[0], folder=command.folder)]
        if not words or not (is_shell or "/" in words[0]):
            return []
        path = path_from(command.folder, words[0])
        text = with_known_paths(self._text(path), path)
        if not (is_shell or words[0].endswith(".sh") or _SHEBANG.match(text)):
            return []
        given = " ".join(words[1:])
        given = given if _PLAIN_WORDS.fullmatch(given) else UNKNOWN
        script = _ARGUMENTS.sub(lambda found: given or found[2] or "", text)
        return [Step(script=script, folder=command.folder)]


def _up_to_the_limit(steps: Iterable[Step]) -> Iterator[Step]:
    room = _LONGEST_SCRIPTS
    for step in steps:
        if (room := room - len(step.script) - 1) < 0:
            return
        yield step
