"""What a command runs in turn: a target of make or just, a shell script or a container. Pure."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.environments.ci.commands import Command, commands_of
from orchestrator.environments.ci.docker_commands import in_container
from orchestrator.environments.ci.job import Step
from orchestrator.environments.ci.task_files import just_steps, make_steps
from orchestrator.environments.services.compose import OwnContainer
from orchestrator.environments.variables import UNKNOWN
from orchestrator.toolchains.folders import TreeFolder, decode, join
from orchestrator.toolchains.shell import TASK_FILES

_SHELL = re.compile(r"(/usr)?(/bin/)?(ba)?sh")
_SHEBANG = re.compile(r"#! *\S*(env +|/)(ba)?sh\b")
_ARGUMENTS = re.compile(r'"?\$(?:[@*]|\{[@*](?::?-([^}]*))?\})"?')
_DEEPEST = 4
_MOST_FOLLOWED = 300


@dataclass(slots=True)
class Follower:
    """Follows the commands of one repository, up to a limit for all of them together."""

    top: TreeFolder
    containers: Mapping[str, OwnContainer]
    followed: int = 0

    def follow(self, commands: Sequence[Command], depth: int = 0) -> list[Command]:
        """Each command, and after it those that it runs."""
        found = []
        for command in commands:
            may_follow = depth < _DEEPEST and self.followed < _MOST_FOLLOWED
            direct = list(self._run_by(command)) if may_follow else []
            self.followed += bool(direct)
            inner = self.follow(direct, depth + 1)
            found += [replace(command, inner=tuple(inner)), *inner]
        return found

    def _run_by(self, command: Command) -> Iterator[Command]:
        container, caller = command.container, command.caller or command
        if inside := in_container(command.words):
            container = inside.container
            usual = self.containers[container].command if container in self.containers else ""
            script = shlex.join(inside.words) or usual
            files = tuple(join(command.folder, path) for path in inside.env_files)
            steps = [Step(script=script, folder=command.folder, env=inside.env, env_files=files)]
        else:
            steps = self._of_task(command) or self._of_shell(command)
        for each in commands_of(steps, command.env):
            yield replace(
                each,
                is_nested=each.is_nested or command.is_nested or not command.is_plain,
                env_files=(*command.env_files, *each.env_files),
                container=container,
                caller=caller,
            )

    def _of_task(self, command: Command) -> list[Step]:
        program, *arguments = command.words
        if program not in ("make", "just"):
            return []
        pairs = list(zip(["", *arguments], arguments, strict=False))
        folder = join(command.folder, *(word for option, word in pairs if option == "-C"))
        names = [word for option, word in pairs if option in ("-f", "--file", "--justfile")]
        paths = (join(folder, name) for name in names or TASK_FILES[program])
        text = decode(self.top.read(next(filter(self.top.has, paths), "")))
        if program == "make":
            given = {n: v for n, equals, v in (w.partition("=") for w in arguments) if equals}
            steps = make_steps(text, arguments, given, command.env)
        else:
            steps = just_steps(text, arguments[:1])
            # What it makes of further arguments is not worked out.
            steps = [
                replace(s, script=f"{s.script} {UNKNOWN}") if arguments[1:] else s for s in steps
            ]
        return [
            replace(step, folder=folder, env_files=tuple(join(folder, f) for f in step.env_files))
            for step in steps
        ]

    def _of_shell(self, command: Command) -> list[Step]:
        words = command.words
        if is_shell := _SHELL.fullmatch(words[0]):
            options = [word for word in words[1:3] if re.fullmatch(r"-[a-z]+", word)]
            words = words[1 + len(options) :]
            if words and "c" in "".join(options):
                return [Step(script=words[0], folder=command.folder)]
        if not words or not (is_shell or "/" in words[0]):
            return []
        text = decode(self.top.read(join(command.folder, words[0])))
        if not (is_shell or words[0].endswith(".sh") or _SHEBANG.match(text)):
            return []
        script = _ARGUMENTS.sub(lambda found: shlex.join(words[1:]) or found[1] or "", text)
        return [Step(script=script, folder=command.folder)]
