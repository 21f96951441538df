"""Node: each package's own `test` script, with a hook that makes its runner report."""

import re
import shlex
from collections.abc import Sequence

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.base import (
    Layout,
    Linter,
    ProjectContext,
    ReportParser,
    Suite,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.common import helpers
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.node.installing import node_install
from orchestrator.toolchains.node.packages import Package, in_build_order
from orchestrator.toolchains.node.report import parse_node
from orchestrator.toolchains.node.versions import node_recipe
from orchestrator.toolchains.scripts import run_scripts
from orchestrator.toolchains.sections import json_sections

_EXTENSIONS = ("js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts")
_TEST_FILES = tuple(
    f"{stem}.{extension}"
    for stem in ("*.test", "*.spec", "*_test", "*-test", "*.test-d", "/test", "/test-*")
    for extension in _EXTENSIONS
)
_TEST_FOLDERS = ("test/", "tests/", "__tests__/", "/spec/")
_RUNNER = (
    "jest.config.*", "jest.setup.*", "jest-setup.*", "setupTests.*", "vite.config.*",
    "vitest.config.*", "vitest.*.config.*", "vitest.setup.*", "vitest.workspace.*",
    ".mocharc*", "ava.config.*", ".taprc", "bunfig.toml", "babel.config.*", ".babelrc*", ".swcrc",
    "tsconfig*.json", "eslint.config.*", ".eslintrc*", ".eslintignore", ".npmrc", ".yarnrc*",
    ".yarn/", ".pnpmfile.cjs", ".nvmrc", ".node-version", "node.config.json", ".c8rc*", ".nycrc*",
    "__mocks__/",
)  # fmt: skip
_SECTIONS = ("scripts", "jest", "mocha", "ava", "tap", "babel", "c8", "nyc", "eslintConfig")
_HOOKS = ("preinstall", "install", "postinstall", "prepare", "prepublish")
_FANS_OUT = re.compile(
    r"--workspaces?\b|\s-ws?\b|pnpm.*\s(-r|--recursive|-F)\b|--filter|\b(turbo|lerna|nx|workspaces)\s"
)
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha"}
_BUN_REPORT = '--reporter=junit --reporter-outfile="$COUNCIL_REPORTS/bun.xml"'


def plan(site: ProjectContext) -> ToolchainPlan:
    root, *others = packages = [Package(site.base.into(m), m) for m in ("", *site.members)]
    patched = [
        Package(site.patched.into(place), place)
        for place in (path.rpartition("/")[0] for path in site.patched.find("package.json"))
    ]
    members = [package for package in others if root.holds(package)]
    apart = [p for p in others if p not in members and p.script("test")]
    recipe, risks = node_recipe(root)
    install, refused = node_install(site, [root, *apart])
    dependencies = frozenset(name for package in patched for name in package.dependencies)
    installs = site.installs and bool(dependencies or members)
    link = f"node {site.scratch}/node_modules.cjs link {site.deps}/tree {site.scratch}"
    builds = [
        f"(cd {shlex.quote(f'./{package.place}')} && npm run build)"
        for package in in_build_order([root, *members])
        if package.needs_building
    ]
    return ToolchainPlan(
        recipe=recipe,
        manager=root.manager,
        install=install if installs else None,
        env={
            "PATH": f"{join(WORKSPACE, site.base.root)}/node_modules/.bin:$PATH",
            "CI": "true",  # no runner then watches for changes, or writes a missing snapshot
            "npm_config_offline": "true",
            "pnpm_config_verify_deps_before_run": "false",
            **({"YARN_NODE_LINKER": "node-modules"} if root.is_berry else {}),
        },
        helpers=helpers("node_modules.cjs", "node_hook.cjs", "node_reporter.cjs", "eslint.cjs"),
        prepare=" && ".join([link] * installs + builds) or None,
        suites=_suites(site, root, [*members, *apart]),
        reader=_reader(site, root),
        linters=_linters(site, root),
        layout=_layout(packages),
        dependencies=dependencies,
        scripts={
            f"the {hook} script of {join(package.place, 'package.json')}": package.script(hook)
            for package in patched
            for hook in _HOOKS
            if package.script(hook)
        },
        risks=risks + refused,
    )


def _reader(site: ProjectContext, package: Package) -> ReportParser:
    options = [f"--require={site.scratch}/node_hook.cjs"]
    script = package.expanded("test")
    # Old releases refuse these options, so only a project that needs them gets them.
    if "--test" in script or _uses_node_test(package.folder):
        options.append(f"--test-reporter={site.scratch}/node_reporter.cjs")
        options += [] if "--test-reporter" in script else ["--test-reporter=spec"]
        count = 1 if "--test-reporter-destination" in script else 2
        options += ["--test-reporter-destination=stdout"] * count
    return ReportParser(parse_node, {"NODE_OPTIONS": " ".join(options)})


def _test_files(folder: TreeFolder) -> list[str]:
    paths = folder.find(*_TEST_FILES, *_TEST_FOLDERS)
    return [path for path in paths if path.rpartition(".")[2] in _EXTENSIONS]


def _uses_node_test(folder: TreeFolder) -> bool:
    return any("node:test" in folder.text(path) for path in _test_files(folder)[:20])


def _suites(site: ProjectContext, root: Package, others: Sequence[Package]) -> tuple[Suite, ...]:
    tested = [package for package in others if package.script("test")]
    if not tested or (root.script("test") and not _FANS_OUT.search(root.expanded("test"))):
        tested.insert(0, root)
    suites = (_suite(package, root, _reader(site, package)) for package in tested)
    return tuple(suite for suite in suites if suite)


def _suite(package: Package, root: Package, reader: ReportParser) -> Suite | None:
    script, is_bun = package.script("test"), root.manager == "bun"
    if not script and not _test_files(package.folder):
        return None
    runners = (command for name, command in _RUNNERS.items() if name in package.dependencies)
    if script:  # npm runs the scripts of any manager's project, and asks nothing of the install
        label = "bun run test" if is_bun else "npm test"
    else:
        label = next(runners, "bun test" if is_bun else "node --test")
    report = ""
    if re.search(r"\bbun test[^;&|]*$", script or label):
        report = f" -- {_BUN_REPORT}" if label == "npm test" else f" {_BUN_REPORT}"
    return Suite(label + report, package.place, reader, must_report=not script, label=label)


def _linters(site: ProjectContext, root: Package) -> tuple[Linter, ...]:
    linters = []
    if script := next(filter(root.script, ("typecheck", "type-check", "check-types")), None):
        linters.append(Linter(f"npm run {script}", types=True))
    elif "typescript" in root.dependencies and root.folder.has("tsconfig.json"):
        mode = "--build" if '"references"' in root.folder.text("tsconfig.json") else "--noEmit"
        linters.append(Linter(f"tsc {mode} --pretty false", types=True))
    if "eslint" in root.dependencies and root.folder.find("/eslint.config.*", "/.eslintrc*"):
        linters.append(Linter(f"eslint --format {site.scratch}/eslint.cjs ."))
    return tuple(linters)


def _layout(packages: Sequence[Package]) -> Layout:
    started = [
        f"/{join(package.place, path)}"
        for package in packages
        for path in sorted(run_scripts(package.script("test"), package.folder))
    ]
    return Layout(
        tests=(*_TEST_FILES, *_TEST_FOLDERS, "__mocks__/", *started),
        runner=_RUNNER,
        shadows=("node_modules",),
        manifests={"package.json": json_sections(*((name,) for name in _SECTIONS))},
    )


NODE = Toolchain(
    name="node",
    manifests=("package.json",),
    plan=plan,
    sources=("*.test.js", "*.test.mjs", "*.test.cjs", "*.test.ts"),
    aliases=("npm", "pnpm", "yarn", "bun", "nodejs", "javascript", "typescript"),
)
