"""Elixir: Mix and ExUnit."""

import re
from collections import defaultdict
from dataclasses import replace

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.support.text import clamp
from orchestrator.toolchains.base import (
    Install,
    InstallStep,
    Layout,
    ProjectContext,
    ReportParser,
    StepKind,
    Suite,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.folders import decode
from orchestrator.toolchains.install_inputs import all_but_named, script_blend, script_powers, vet
from orchestrator.toolchains.namesakes import with_unique_names
from orchestrator.toolchains.reports import DETAIL_LIMIT, Output, parse_events, recorded
from orchestrator.toolchains.shell import bring_lock, helpers, keep_lock
from orchestrator.toolchains.versions import dotted, numbers, pinned

_GROUP = "mix"
"""Every id starts with it, since one file that does not compile stops all tests."""
_FROM_HEX = re.compile(
    r'\{:(\w+),\s*"[\w.~<>= -]+"'
    r"(?:,\s*(?:only|runtime|optional|override):\s*(?:\[[\w:, ]*\]|:?\w+))*\}"
)
_LISTED = re.compile(rf"{_FROM_HEX.pattern}|,[ \t]*")
_FIRST_ERROR = re.compile(r"^ *error: |^== Compilation error", re.MULTILINE)
_EXAMPLES = re.compile(
    r'@(module)?doc\s+(?:~[sS])?"""(.*?)"""(?:(?=.*?\bdef\w*\s+([\w?!]+))|)', re.DOTALL
)


def plan(site: ProjectContext) -> ToolchainPlan:
    inputs = vet(site, ["mix.exs"], script_powers(_LISTED)) | vet(
        site, ["/mix.lock"], lambda text: re.findall(r':git, "([^"]*)', text)
    )
    text = site.patched.all_text("mix.exs")
    dependencies = frozenset(re.findall(r'\{:(\w+),\s*(?:"|git|path:)', text))
    work, saved = f"{site.scratch}/mix", f"{site.deps}/mix"
    restore = f"if [ -d {saved} ]; then cp -a {saved} {site.scratch}; fi"
    tools = "mix local.hex --force && mix local.rebar --force && " * bool(_FROM_HEX.search(text))
    fetch = (
        f"mkdir -p {work} && {tools}mix deps.get && cp -a {work} {site.deps} && "
        f"{keep_lock('mix.lock', site.deps)}"
    )
    # Only what was fetched stays compiled: a path dependency is part of the tree under test.
    compile_all = (
        f"{restore}; {bring_lock('mix.lock', site.deps)}; mix deps.compile; "
        f'for app in {work}/build/*/lib/*; do [ -d "{work}/deps/${{app##*/}}" ] || rm -rf "$app"; '
        f"done; rm -rf {saved}; cp -a {work} {site.deps}"
    )
    install = Install(
        steps=(
            InstallStep(StepKind.SCRIPT, fetch, {"HEX_OFFLINE": "0"}),
            InstallStep(StepKind.WARM, compile_all),
        ),
        files=inputs.files,
        label="mix deps.get",
        hidden=all_but_named(site.base, ("*.ex", "*eex", "*_test.exs"), site.base.find("mix.exs")),
    )
    # With three numbers, a requirement in mix.exs allows only one minor version.
    required = re.search(r'elixir:\s*"(?:~>|==)?\s*(\d+\.\d+)\.\d+"', site.base.text("mix.exs"))
    pin = pinned(site.base, "elixir", ".elixir-version") or (required[1] if required else "")
    version = numbers(pin)[:2]
    reader = ReportParser(parse=parse_mix)
    command = (
        f"elixir -r {site.scratch}/ex_unit.exs -S mix test "
        "--formatter Council.Formatter --formatter ExUnit.CLIFormatter"
    )
    return ToolchainPlan(
        recipe=Recipe("elixir", {"ELIXIR_VERSION": f"={dotted(version)}"} if version else {}),
        manager="mix",
        install=install if dependencies else None,
        env={
            "MIX_ENV": "test",
            "MIX_HOME": f"{work}/home",
            "MIX_DEPS_PATH": f"{work}/deps",
            "MIX_BUILD_ROOT": f"{work}/build",
            "HEX_OFFLINE": "1",
        },
        helpers=helpers("ex_unit.exs"),
        prepare=f"{restore} && {bring_lock('mix.lock', site.deps)}",
        suites=(Suite(command=recorded(command), reader=reader, label="mix test"),),
        layout=Layout(
            tests=("test/", "*_test.exs"),
            sources=("*.ex", "*.exs", "*eex"),
            runner=("**/config/test.exs",),
            manifests={"mix.exs": script_blend(_LISTED)},
            inseparable={"*.ex": doctests},
        ),
        dependencies=dependencies,
        risks=inputs.risks,
    )


def doctests(_: str, content: bytes) -> dict[str, str]:
    """By the name of the function that they document."""
    found: dict[str, str] = defaultdict(str)
    for is_module, text, function in _EXAMPLES.findall(decode(content)):
        for example in re.findall(r"iex.*(?:\n[ \t]*\S.*)*", text):
            found["moduledoc" if is_module else function] += " ".join(example.split())
    return found


def parse_mix(output: Output) -> SuiteReport | None:
    report = parse_events(with_unique_names(output))
    cases = [replace(c, id=f"{_GROUP}::{c.id}") for c in (report.cases.values() if report else ())]
    text = decode(output.files.get("output")) or output.text
    is_whole = report is not None and report.end is End.COMPLETE
    if output.exit_code and "== Compilation error" in text and not (is_whole and cases):
        first = _FIRST_ERROR.search(text)
        detail = clamp(text[first.start() if first else 0 :].strip(), DETAIL_LIMIT)
        return SuiteReport.of([*cases, Case(_GROUP, Outcome.ERROR, None, detail, group=True)])
    return SuiteReport.of(cases, finished=is_whole) if report else None


ELIXIR = Toolchain(name="elixir", manifests=("mix.exs",), plan=plan)
