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
        texts = {name: [*map(_filled, _lines(script))] for name, script in scripts.items()}
        lines = {name: "\n".join(each).splitlines() for name, each in texts.items()}
        plain = {n: [] if _has_own_settings(n, table(scripts, n)) else t for n, t in texts.items()}
        own = next((table(scripts, name) for name in TEST_NAMES if name in scripts), {})
        variables = {n: dig(v, "default") or v for n, v in (shared | table(own, "env")).items()}
        task = Task(
            commands=script_commands(lines),
            shell_lines=script_lines(plain),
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


def script_lines(scripts: Mapping[str, Sequence[str]], more_names: Sequence[str] = ()) -> list[str]:
    """The test script's, with the lines of each script that it names in place of that name."""
    waiting = [name for name in (*TEST_NAMES, *more_names) if name in scripts][:1]
    lines = []
    for _ in range(_MOST_COMMANDS):
        if not waiting:
            break
        line = waiting.pop(0).strip()
        first, space, rest = (f"{line[2:]} || true" if line[:2] == "- " else line).partition(" ")
        if first in scripts:
            waiting[:0] = [f"{each}{space}{rest}" for each in scripts[first]]
            scripts = {name: lines for name, lines in scripts.items() if name != first}
        else:
            lines.append(f"{first}{space}{rest}")
    return lines


def _has_own_settings(name: str, script: Mapping[str, Any]) -> bool:
    """Only those of the test script are read."""
    return name not in TEST_NAMES and bool(script.keys() & {"working_dir", "cwd", "env"})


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
            yield text.replace("\n", " ") if is_one else text


def _filled(text: str) -> str:
    text = re.sub(r"\$\{?(PDM_PROJECT_ROOT|PROJECT_ROOT|POE_ROOT|POE_PWD|PWD)\b\}?", ROOT, text)
    return re.sub(r"\{args(?::([^{}]*))?\}", lambda found: found[1] or "", text)
