"""The `test` script of PDM or of Poe the Poet, which Poetry projects use."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrator.toolchains.manifests import dig, items, strings, table
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.task import ROOT, TEST_NAMES, Task, split_commands

_MOST_COMMANDS = 50


def script_task(package: PythonPackage) -> Task | None:
    tool = table(package.pyproject, "tool")
    pdm, poe = table(tool, "pdm", "scripts"), table(tool, "poe")
    for scripts, shared in (
        (pdm, table(pdm, "_", "env")),
        (table(poe, "tasks"), table(poe, "env")),
    ):
        lines = {name: [*map(_filled, _lines(script))] for name, script in scripts.items()}
        own = next((table(scripts, name) for name in TEST_NAMES if name in scripts), {})
        variables = {n: dig(v, "default") or v for n, v in (shared | table(own, "env")).items()}
        task = Task(
            commands=script_commands(lines),
            variables={n: _filled(value) for n, value in variables.items() if type(value) is str},
            changes_folder="working_dir" in own or "cwd" in own,
        )
        if task.runs_tests:
            return task
    return None


def script_commands(
    scripts: Mapping[str, Sequence[str]], more_names: Sequence[str] = ()
) -> list[list[str]]:
    """Those of the test script, in which a command may start with the name of another script."""
    waiting = [[name] for name in (*TEST_NAMES, *more_names) if name in scripts][:1]
    commands = []
    for _ in range(_MOST_COMMANDS):
        if not waiting:
            break
        first, *arguments = waiting.pop(0)
        inner = [c for line in scripts.get(first, ()) for c in split_commands(line.lstrip("- "))]
        if not inner:
            commands.append([first, *arguments])
        else:
            waiting[:0] = [[*words, *arguments] for words in inner]
            scripts = {name: lines for name, lines in scripts.items() if name != first}
    return commands


def _lines(script: Any) -> Iterator[str]:
    steps = items(script, "composite") or items(script, "sequence")
    if isinstance(script, str):
        yield script
    elif words := strings(script, "cmd"):
        yield shlex.join(words)
    elif steps or isinstance(script, list):
        yield from (line for step in steps or script for line in _lines(step))
    else:
        text = dig(script, "cmd") or dig(script, "shell") or dig(script, "ref")
        is_one = dig(script, "cmd") is not None
        if isinstance(text, str):
            yield from [text.replace("\n", " ")] if is_one else text.splitlines()


def _filled(text: str) -> str:
    text = re.sub(r"\$\{?(PDM_PROJECT_ROOT|PROJECT_ROOT|POE_ROOT|POE_PWD|PWD)\b\}?", ROOT, text)
    return re.sub(r"\{args(?::([^{}]*))?\}", lambda found: found[1] or "", text)
