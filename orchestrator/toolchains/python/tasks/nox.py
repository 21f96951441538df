"""What the test session of a noxfile.py installs, as far as it is written out in literals."""

import ast

from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.task import TEST_NAMES, Task


def nox_task(package: PythonPackage) -> Task | None:
    try:
        module = ast.parse(package.folder.text("noxfile.py"))
    except (SyntaxError, ValueError, RecursionError):
        return None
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


def _word(node: ast.expr) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else "{}"
