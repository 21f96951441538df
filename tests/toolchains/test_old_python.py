"""The scripts that run under a project's own Python, which may be as old as 3.7."""

import ast
from pathlib import Path

import pytest

from orchestrator import toolchains

SCRIPTS = sorted(Path(toolchains.__file__).parent.glob("*/scripts/council_*.py"))
GENERIC_SINCE_3_9 = {"Callable", "Iterable", "Iterator", "Mapping", "dict", "list", "set", "tuple"}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_a_script_loads_without_newer_syntax_or_generics(script):
    module = ast.parse(script.read_text(), feature_version=(3, 7))
    values = (each.value for each in module.body if isinstance(each, ast.Assign))
    nodes = (node for value in values for node in ast.walk(value))
    subscripted = {ast.unparse(node.value) for node in nodes if isinstance(node, ast.Subscript)}
    assert subscripted.isdisjoint(GENERIC_SINCE_3_9)
