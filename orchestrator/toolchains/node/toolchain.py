"""Node: each package's own `test` script, with a hook that makes its runner report."""

import json
import re
import shlex
from collections.abc import Sequence

from orchestrator.domain.tools import WORKSPACE
from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.base import (
    Linter,
    ProjectContext,
    ReportParser,
    Suite,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.chains import rewrite_chain
from orchestrator.toolchains.folders import TreeFolder, decode, join
from orchestrator.toolchains.node.hooks import HOOKS, hooks_of
from orchestrator.toolchains.node.install import install_gaps, node_install, volume_command
from orchestrator.toolchains.node.layout import find_test_files, node_layout
from orchestrator.toolchains.node.managers import conda_package, offline_settings, script_command
from orchestrator.toolchains.node.packages import NodePackage, in_build_order
from orchestrator.toolchains.node.reports import parse_node
from orchestrator.toolchains.node.version import DEFAULT_MAJOR, choose_major, version_gap
from orchestrator.toolchains.shell import helpers

_HELPERS = (
    "node_modules.cjs", "node_hook.cjs", "node_log.cjs", "node_reporter.cjs", "node_scripts.cjs",
    "node_selection.cjs", "node_volume.cjs", "node_lifecycle.cjs", "chain.sh", "eslint.cjs",
)  # fmt: skip
_CHAINS_LIMIT = 60_000
"""Characters. All helpers are written by one command, which must fit in one argument."""
_FANS_OUT = re.compile(
    r"--workspaces?\b|\s-ws?\b|pnpm.*\s(-r|--recursive|-F)\b|--filter|\b(turbo|lerna|nx|workspaces)\s"
)
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha"}
_STARTS_RUNNER = re.compile(r"(?<![\w.:=-])(?:--test|jest|vitest|_?mocha)(?:\.js)?(?![\w.:/=-])")
_BUN_REPORT = '--reporter=junit --reporter-outfile="$COUNCIL_REPORTS/bun.xml"'
_SETS_OPTIONS = re.compile(r"""\bNODE_OPTIONS=(?:"[^"]*"|'[^']*'|[^\s"';&|])*""")


def plan(site: ProjectContext) -> ToolchainPlan:
    root, *others = packages = [NodePackage(site.base.into(m), m) for m in ("", *site.members)]
    patched = [
        NodePackage(site.patched.into(place), place)
        for place in (path.rpartition("/")[0] for path in site.patched.find("package.json"))
    ]
    members = [package for package in others if root.holds(package)]
    apart = [p for p in others if p not in members and p.script("test")]
    major = choose_major(root)
    gap = version_gap(root, major)
    hooks = hooks_of([*in_build_order([root, *members]), *apart])
    install, refused = node_install(site, [root, *apart], hooks)
    dependencies = frozenset(name for package in patched for name in package.dependencies)
    installs = site.installs and bool(dependencies or members or hooks)
    link = [
        f"{volume_command(site, 'node_modules')} link",
        *[f"{volume_command(site, 'node_lifecycle')} again"] * bool(hooks),
    ]
    builds = [
        f"(cd {shlex.quote(f'./{package.place}')} && {script_command(root, 'build')})"
        for package in in_build_order([root, *members])
        if package.needs_building
    ]
    return ToolchainPlan(
        recipe=_recipe([root, *apart], major),
        manager=root.manager,
        install=install if installs else None,
        env={
            "PATH": f"{join(WORKSPACE, site.base.root)}/node_modules/.bin:$PATH",
            "CI": "true",  # no runner then watches for changes, or writes a missing snapshot
            **offline_settings([root, *apart], site.scratch),
        },
        helpers=helpers(*_HELPERS) | {"chains.json": _chains([*packages, *patched])},
        prepare=" && ".join(link * installs + builds) or None,
        rebuild=" && ".join(builds) or None,
        suites=_suites(site, root, [*members, *apart]),
        reader=_reader(site, root),
        linters=_linters(site, root),
        layout=node_layout(packages),
        dependencies=dependencies,
        scripts={
            f"the {hook} script of {join(package.place, 'package.json')}": package.script(hook)
            for package in patched
            for hook in (*HOOKS, "prepublish")
            if package.script(hook)
        },
        version_gap=gap,
        install_gaps=install_gaps(site, [root, *members, *apart]) if installs else (),
        risks=(gap, *refused) if gap else refused,
    )


def _chains(packages: Sequence[NodePackage]) -> str:
    """For `node_scripts.cjs`: what to run in place of each script that needs it."""
    for_tests = [script for package in packages for script in package.test_scripts]
    others = [package.script(name) for package in packages for name in package.script_names]
    chains, room = {}, _CHAINS_LIMIT
    for script in dict.fromkeys((*for_tests, *others)):
        rewritten = _rewritten(script)
        if rewritten and (size := len(shlex.quote(json.dumps([script, rewritten])))) <= room:
            chains[script] = rewritten
            room -= size
    return json.dumps(chains)


def _rewritten(script: str) -> str | None:
    """Every part of a chain runs, and a script that sets NODE_OPTIONS anew keeps the hook."""
    if "$NODE_OPTIONS" in script or not _SETS_OPTIONS.search(script):
        return rewrite_chain(script)
    hooked = _SETS_OPTIONS.sub(r'\g<0>" $NODE_OPTIONS"', script)
    return rewrite_chain(hooked) or f'eval {shlex.quote(hooked)} "$council_arguments"'


def _reader(site: ProjectContext, package: NodePackage, script: str = "") -> ReportParser:
    """`script` is all that a suite runs. It is empty for the commands that the user wrote."""
    options = [f"--require={site.scratch}/node_hook.cjs"]
    known = script or "\n".join(package.test_scripts)
    # Old releases refuse these options, so only a project that needs them gets them.
    if "--test" in known or _uses_node_test(package.folder):
        options.append(f"--test-reporter={site.scratch}/node_reporter.cjs")
        options += [] if "--test-reporter" in known else ["--test-reporter=spec"]
        count = 1 if "--test-reporter-destination" in known else 2
        options += ["--test-reporter-destination=stdout"] * count
    env = {"NODE_OPTIONS": " ".join(options), "COUNCIL_ROOT": WORKSPACE}
    runners = len(_STARTS_RUNNER.findall(script))
    env |= {"COUNCIL_ONE_RUNNER": "1"} if runners == 1 else {}
    return ReportParser(parse=parse_node, env=env, selects_files=bool(runners))


def _uses_node_test(folder: TreeFolder) -> bool:
    return any("node:test" in decode(folder.read(path)) for path in find_test_files(folder)[:20])


def _suites(
    site: ProjectContext, root: NodePackage, others: Sequence[NodePackage]
) -> tuple[Suite, ...]:
    tested = [package for package in others if package.script("test")]
    if not tested or (root.script("test") and not _FANS_OUT.search(root.expanded("test"))):
        tested.insert(0, root)
    suites = (_suite(site, p, root if root.holds(p) else p) for p in tested)
    return tuple(filter(None, suites))


def _suite(site: ProjectContext, package: NodePackage, root: NodePackage) -> Suite | None:
    script, is_bun = package.script("test"), root.manager == "bun"
    if not script and not find_test_files(package.folder):
        return None
    runners = (command for name, command in _RUNNERS.items() if name in package.dependencies)
    if script and root.is_berry and _rewritten(script):
        label = (
            "npm test --ignore-scripts"  # Yarn's own shell would stop at a chain's first failure
        )
    elif script:
        label = script_command(root, "test")
    else:
        label = next(runners, "bun test" if is_bun else "node --test")
    report = ""
    if re.search(r"\bbun test[^;&|]*$", script or label):
        report = f" -- {_BUN_REPORT}" if label.startswith("npm ") else f" {_BUN_REPORT}"
    return Suite(
        command=label + report,
        folder=package.place,
        reader=_reader(site, package, "\n".join(package.test_scripts) if script else label),
        must_report=not script,
        label=label,
    )


def _linters(site: ProjectContext, root: NodePackage) -> tuple[Linter, ...]:
    linters = []
    if script := next(filter(root.script, ("typecheck", "type-check", "check-types")), None):
        linters.append(Linter(command=script_command(root, script), types=True))
    elif "typescript" in root.dependencies and root.folder.has("tsconfig.json"):
        mode = "--build" if '"references"' in root.folder.text("tsconfig.json") else "--noEmit"
        linters.append(Linter(command=f"tsc {mode} --pretty false", types=True))
    if "eslint" in root.dependencies and root.folder.find("/eslint.config.*", "/.eslintrc*"):
        linters.append(Linter(command=f"eslint --format {site.scratch}/eslint.cjs ."))
    return tuple(linters)


def _recipe(roots: Sequence[NodePackage], major: int) -> Recipe:
    args = {"NODE_VERSION": f"={major}"} if major != DEFAULT_MAJOR else {}
    args |= {"MANAGER": manager} if (manager := conda_package(roots)) else {}
    return Recipe("node", args)


NODE = Toolchain(
    name="node",
    manifests=("package.json",),
    plan=plan,
    sources=("*.test.js", "*.test.mjs", "*.test.cjs", "*.test.ts"),
)
