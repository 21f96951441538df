"""What a noxfile.py installs and sets for the tests, as far as it is written out in literals."""

import ast
from collections.abc import Iterator

from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.task import TEST_NAMES, Task
from orchestrator.workspace.withholding.sandbox_files import is_for_deployment


def nox_task(package: PythonPackage) -> Task | None:
    module = _parsed(package.folder)
    sessions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    session = next((sessions[name] for name in TEST_NAMES if name in sessions), None)
    if session is None:
        return None
    # A call inside an `if` is for some runs only.
    calls = [node.value for node in session.body if isinstance(node, ast.Expr)]
    installs = [
        ["pip", "install", *map(_word, call.args)]
        for call in calls
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(".install")
    ]
    return Task(commands=installs)


def nox_variables(folder: TreeFolder) -> dict[str, str]:
    """Any session but one for deployment may have set one. One with several values is left out."""
    values: dict[str, set[str]] = {}
    parts = (each for each in _parsed(folder).body if not is_for_deployment(_title(each)))
    for node in (node for part in parts for node in ast.walk(part)):
        for name, value in _entries(node):
            values.setdefault(_word(name), set()).add(_word(value))
    known = {name: found - {"{}"} for name, found in values.items() if name.isupper()}
    return {name: min(found) for name, found in known.items() if len(found) == 1}


def _title(node: ast.stmt) -> str:
    """Its name, or else what it assigns to."""
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0])
    return node.name if isinstance(node, ast.FunctionDef) else ""


def _entries(node: ast.AST) -> Iterator[tuple[ast.expr | None, ast.expr]]:
    match node:
        case ast.Dict():
            yield from zip(node.keys, node.values, strict=True)
        case ast.Assign(targets=[ast.Subscript(slice=key)]):
            yield key, node.value


def _parsed(folder: TreeFolder) -> ast.Module:
    try:
        return ast.parse(folder.text("noxfile.py"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def _word(node: ast.expr | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else "{}"
