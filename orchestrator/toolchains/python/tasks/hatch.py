"""The Hatch environment that runs the tests.

Hatch's own reader is not used, since it runs the collectors that a project names.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any

from orchestrator.toolchains.manifests import dig, items, read_toml, strings, table
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.choice import choose
from orchestrator.toolchains.python.tasks.scripts import script_commands, script_lines
from orchestrator.toolchains.python.tasks.task import ROOT, TEST_NAMES, Task

_BUILT_IN = "hatch-test"
# Hatch also brings plugins that shuffle and repeat tests, which would blur a comparison.
_BUILT_IN_SETTINGS = {"dependencies": ["pytest-mock"], "scripts": {"run": "pytest {args}"}}
_LISTS = ("dependencies", "extra-dependencies", "features", "dependency-groups")
_MOST_VARIANTS = 500


def hatch_task(package: PythonPackage, python: str) -> Task | None:
    own_file = read_toml(package.folder.text("hatch.toml"))
    environments = table(own_file, "envs") or table(package.pyproject, "tool", "hatch", "envs")
    for name in dict.fromkeys((_BUILT_IN, *TEST_NAMES, "default", *environments)):
        if name in environments and (task := _task_of(environments, name, python)):
            return task
    return None


def _task_of(environments: dict[str, Any], name: str, python: str) -> Task | None:
    settings = _inherited(environments, name)
    variants = dict(_variants(name, settings, python))

    def read(variant: str) -> Task:
        return _task(name, _overridden(settings, variant, variants[variant]), variants[variant])

    return choose(variants, python, read)


def _inherited(environments: dict[str, Any], name: str, seen: Sequence[str] = ()) -> dict[str, Any]:
    own = table(environments, name)
    if name == _BUILT_IN:
        parent = dict[str, Any](_BUILT_IN_SETTINGS)
    elif own.get("detached") or name in seen or len(seen) > 20:
        parent = {}
    else:
        parent = _inherited(environments, str(own.get("template", "default")), (*seen, name))
    parent.pop("matrix", None)
    return parent | own | {"scripts": table(parent, "scripts") | table(own, "scripts")}


def _variants(
    name: str, settings: dict[str, Any], python: str
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each cell of its matrices, with our Python in place of each that it lists."""
    cells: list[dict[str, str]] = []
    for matrix in items(settings, "matrix"):
        axes = {axis: strings(matrix, axis) for axis in table(matrix)}
        rows = islice(product(*axes.values()), _MOST_VARIANTS)
        cells += [dict(zip(axes, row, strict=True)) for row in rows]
    ours = [cell for cell in cells if cell.get("python", cell.get("py")) == python]
    for cell in ours or cells or [{}]:
        others = {axis: value for axis, value in cell.items() if axis not in ("py", "python")}
        words = (f"{axis}_{value}".replace("-", "_") for axis, value in others.items())
        yield "-".join([name, f"py{python}", *words]), {**others, "python": python, "py": python}


def _overridden(settings: dict[str, Any], variant: str, cell: Mapping[str, str]) -> dict[str, Any]:
    overrides = table(settings, "overrides")
    sources = [(table(overrides, "platform", "linux"), "linux")]
    sources += [(table(overrides, "matrix", axis), value) for axis, value in cell.items()]
    # A pattern is the repository's, so it is taken as plain words and never run as one.
    named = table(overrides, "name")
    sources += [(table(named, p), variant) for p in named if p.strip("^$.*") in variant]
    result = dict(settings)
    for options, condition in sources:
        for option, entries in options.items():
            key = option.removeprefix("set-")
            chosen = [each for each in _as_list(entries) if _applies(each, condition)]
            old = result if key == option or not chosen else {}
            if key in _LISTS:
                values = [each if isinstance(each, str) else dig(each, "value") for each in chosen]
                result[key] = [*strings(old, key), *values]
            elif key in ("env-vars", "scripts"):
                result[key] = table(old, key) | dict(_pair(each, condition) for each in chosen)
    return result


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _applies(entry: Any, condition: str) -> bool:
    return (
        condition in (items(entry, "if") or [condition])
        and "linux" in (items(entry, "platform") or ["linux"])
        and not dig(entry, "env")
    )


def _pair(entry: Any, condition: str) -> tuple[str, Any]:
    if not isinstance(entry, str):
        return str(dig(entry, "key")), table(entry).get("value", condition)
    name, separator, value = entry.partition("=")
    return name, value if separator else condition


def _task(name: str, settings: dict[str, Any], cell: Mapping[str, str]) -> Task:
    variables = table(settings, "env-vars")
    extra_arguments = strings(settings, "extra-args") + strings(settings, "default-args")

    def fill(text: str) -> str:
        for _ in range(4):  # a default may be a field itself
            text = re.sub(r"\{([\w/;]+)(?::([^{}]*))?\}", field, text)
        return text

    def field(found: re.Match[str]) -> str:
        kind, modifier = found[1], found[2] or ""
        key, _, default = modifier.partition(":")
        own = variables.get(key)
        return {
            "root": ROOT if "parent" not in modifier else found[0],
            "args": " ".join(extra_arguments) or modifier,
            "matrix": cell.get(key, default),
            "env": own if isinstance(own, str) and "{" not in own else default,
            "env_name": name,
            "/": "/",
            ";": ":",
        }.get(kind, found[0])

    scripts = {
        script: [fill(line) for line in _as_list(lines) if isinstance(line, str)]
        for script, lines in (table(settings, "extra-scripts") | table(settings, "scripts")).items()
    }
    deps = strings(settings, "dependencies") + strings(settings, "extra-dependencies")
    is_for_tests = name in TEST_NAMES or any(re.match(r"pytest\b", line) for line in deps)
    return Task(
        deps=[re.sub(rf"^[\w.-]+(\[.*\])? *@ *({ROOT}\S*)", r"\2\1", fill(line)) for line in deps],
        extras=strings(settings, "features"),
        groups=strings(settings, "dependency-groups"),
        commands=script_commands(scripts, ("run",)) or [["pytest"]] * is_for_tests,
        shell_lines=script_lines(scripts, ("run",)),
        variables={n: fill(value) for n, value in variables.items() if isinstance(value, str)},
    )
