"""The type checker and the linter that a Python project configures, and what it runs them on."""

import re
import shlex

from orchestrator.toolchains.base import Linter
from orchestrator.toolchains.folders import TreeFolder, join, within
from orchestrator.toolchains.manifests import dig, read_ini
from orchestrator.toolchains.python.layout import words
from orchestrator.toolchains.python.packages import PythonPackage

_RUFF = ("ruff", "check", "--no-fix", "--no-cache", "--output-format", "concise")
_STARTS = {"ruff": r"ruff check", "flake8": r"(?:^\s*|run:? |-m |commands *= *)flake8"}
_HOLD_COMMANDS = ("/.github/workflows/*", "/.gitlab-ci.yml", "/Makefile", "/justfile", "/tox.ini")


def linters_of(package: PythonPackage) -> dict[str, Linter]:
    folder, tool = package.folder, package.pyproject.get("tool")
    ini = read_ini(folder.text("tox.ini")) | package.setup_cfg
    ini |= read_ini(folder.text("mypy.ini") or folder.text(".mypy.ini"))
    linters = {}
    mypy = ini.get("mypy", dig(tool, "mypy"))
    if mypy is not None:
        knows = any(words(dig(mypy, key)) for key in ("files", "packages", "modules"))
        paths = ["src"] if "src" in package.sources else []
        paths = paths or [m for m in package.modules if folder.has(f"{m}/__init__.py")] or ["."]
        command = ["mypy", "--no-pretty", "--no-color-output", *([] if knows else paths)]
        linters["mypy"] = Linter(command=shlex.join(command), types=True)
    if dig(tool, "ruff") is not None or folder.has("ruff.toml", ".ruff.toml"):
        linters["ruff"] = Linter(command=shlex.join([*_RUFF, *_paths_given_to("ruff", folder)]))
    elif ("flake8" in ini or folder.has(".flake8")) and not _has_left_flake8(folder):
        chooses_files = "filename" in f"{ini.get('flake8')} {folder.text('.flake8')}"
        linters["flake8"] = Linter(
            command=shlex.join(["flake8", *_paths_given_to("flake8", folder)]),
            files_option="" if chooses_files else "--filename",
        )
    return linters


def _has_left_flake8(folder: TreeFolder) -> bool:
    """Projects that move to Ruff often leave Flake8's settings behind."""
    return _is_run("ruff", folder) and not _is_run("flake8", folder)


def _is_run(linter: str, folder: TreeFolder) -> bool:
    commands = folder.all_text(*_HOLD_COMMANDS)
    return _is_a_hook(linter, folder) or bool(re.search(_STARTS[linter], commands, re.MULTILINE))


def _is_a_hook(linter: str, folder: TreeFolder) -> bool:
    return bool(re.search(rf"id: {linter}(?!-format)", folder.top.text(".pre-commit-config.yaml")))


def _paths_given_to(linter: str, folder: TreeFolder) -> list[str]:
    """None for the whole project, which is so unless each of its own commands names less."""
    if _is_a_hook(linter, folder):
        return []
    paths: set[str] = set()
    commands = folder.all_text(*_HOLD_COMMANDS)
    for arguments in re.findall(rf"{_STARTS[linter]}( .*|$)", commands, re.MULTILINE):
        named = {join(word) for word in arguments.split() if not word.startswith("-")}
        named = {each for each in named if any(within(path, each) for path in folder.paths)}
        named = {each for each in named if each.endswith(".py") or not folder.has(each)}
        if not named or "" in named or re.search(r"[$*{]", arguments):
            return []
        paths |= named
    return sorted(paths)
