"""Node: each package's own `test` script, with a hook that makes its runner report."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.domain.tools import WORKSPACE
from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.support.text import clamp
from orchestrator.toolchains.base import (
    Layout,
    Linter,
    ProjectContext,
    ReportParser,
    Suite,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.folders import TreeFolder, decode, join
from orchestrator.toolchains.manifests import dig, items, json_sections, read_json, strings
from orchestrator.toolchains.node.install import node_install
from orchestrator.toolchains.node.packages import NodePackage, in_build_order
from orchestrator.toolchains.reports import (
    DETAIL_LIMIT,
    Output,
    in_repository,
    parse_events,
    parse_junit,
)
from orchestrator.toolchains.shell import helpers, run_scripts
from orchestrator.toolchains.versions import numbers, pinned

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
_DEFAULT = 24
_MAJORS = (_DEFAULT, 22, 20, 18, 26, 25, 16, 14, 12)
"""In the order of preference."""
_LTS = {"gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24}
_BOUND = re.compile(r"(>=|<=|>|<|)\s*[=^~v]*(\d{1,4})((?:\.[\dx*]+)*)", re.ASCII)
_PNPM_BY_LOCKFILE = {5: 7, 6: 8}
_OUTCOMES = {"passed": Outcome.PASSED, "failed": Outcome.FAILED}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def plan(site: ProjectContext) -> ToolchainPlan:
    root, *others = packages = [NodePackage(site.base.into(m), m) for m in ("", *site.members)]
    patched = [
        NodePackage(site.patched.into(place), place)
        for place in (path.rpartition("/")[0] for path in site.patched.find("package.json"))
    ]
    members = [package for package in others if root.holds(package)]
    apart = [p for p in others if p not in members and p.script("test")]
    recipe, risks = _recipe(root)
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


def _reader(site: ProjectContext, package: NodePackage) -> ReportParser:
    options = [f"--require={site.scratch}/node_hook.cjs"]
    script = package.expanded("test")
    # Old releases refuse these options, so only a project that needs them gets them.
    if "--test" in script or _uses_node_test(package.folder):
        options.append(f"--test-reporter={site.scratch}/node_reporter.cjs")
        options += [] if "--test-reporter" in script else ["--test-reporter=spec"]
        count = 1 if "--test-reporter-destination" in script else 2
        options += ["--test-reporter-destination=stdout"] * count
    return ReportParser(parse=parse_node, env={"NODE_OPTIONS": " ".join(options)})


def _test_files(folder: TreeFolder) -> list[str]:
    paths = folder.find(*_TEST_FILES, *_TEST_FOLDERS)
    return [path for path in paths if path.rpartition(".")[2] in _EXTENSIONS]


def _uses_node_test(folder: TreeFolder) -> bool:
    return any("node:test" in decode(folder.read(path)) for path in _test_files(folder)[:20])


def _suites(
    site: ProjectContext, root: NodePackage, others: Sequence[NodePackage]
) -> tuple[Suite, ...]:
    tested = [package for package in others if package.script("test")]
    if not tested or (root.script("test") and not _FANS_OUT.search(root.expanded("test"))):
        tested.insert(0, root)
    suites = (_suite(site, package, root) for package in tested)
    return tuple(filter(None, suites))


def _suite(site: ProjectContext, package: NodePackage, root: NodePackage) -> Suite | None:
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
    return Suite(
        command=label + report,
        folder=package.place,
        reader=_reader(site, package),
        must_report=not script,
        label=label,
    )


def _linters(site: ProjectContext, root: NodePackage) -> tuple[Linter, ...]:
    linters = []
    if script := next(filter(root.script, ("typecheck", "type-check", "check-types")), None):
        linters.append(Linter(command=f"npm run {script}", types=True))
    elif "typescript" in root.dependencies and root.folder.has("tsconfig.json"):
        mode = "--build" if '"references"' in root.folder.text("tsconfig.json") else "--noEmit"
        linters.append(Linter(command=f"tsc {mode} --pretty false", types=True))
    if "eslint" in root.dependencies and root.folder.find("/eslint.config.*", "/.eslintrc*"):
        linters.append(Linter(command=f"eslint --format {site.scratch}/eslint.cjs ."))
    return tuple(linters)


def _layout(packages: Sequence[NodePackage]) -> Layout:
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


def _recipe(root: NodePackage) -> tuple[Recipe, tuple[str, ...]]:
    pin = pinned(root.folder, "nodejs|node", ".nvmrc", ".node-version").lower()
    wish = pin or str(dig(root.manifest, "volta", "node") or "")
    wish = wish or str(dig(root.manifest, "engines", "node") or "")
    exact = numbers(pin) or (_LTS.get(pin.removeprefix("lts/")),)
    major = exact[0] or next((major for major in _MAJORS if _allows(wish, major)), None)
    args = {"NODE_VERSION": f"={major}"} if major not in (None, _DEFAULT) else {}
    risks = () if major else (f"The project asks for Node {wish}; Node {_DEFAULT} is used.",)
    args |= {"MANAGER": manager} if (manager := _manager(root)) else {}
    return Recipe("node", args), risks


def _allows(wish: str, major: int) -> bool:
    """Whether some release of `major` lies in an npm range."""
    alternatives = re.sub(r"(\S+)\s+-\s+", r">=\1 <=", wish).split("||")
    return any(
        all(_within(major, sign, int(bound), rest) for sign, bound, rest in _BOUND.findall(each))
        for each in alternatives
    )


def _within(major: int, sign: str, bound: int, rest: str) -> bool:
    if major == bound:
        return {"<": bool(rest.strip(".0x*")), ">": bool(rest.strip(".x*"))}.get(sign, True)
    return sign.startswith(">" if major > bound else "<")


def _manager(root: NodePackage) -> str:
    """As a conda-forge package. npm comes with Node."""
    named = numbers(str(root.manifest.get("packageManager")))
    if root.manager == "yarn":
        # Yarn 1 hands over to a release that is checked in.
        if not root.is_berry or "yarnPath" in root.folder.text(".yarnrc.yml"):
            return "yarn=1"
        return f"yarn={named[0]}" if named else "yarn>=2"
    if root.manager == "pnpm":
        locked = numbers(root.folder.text("pnpm-lock.yaml")[:40]) or (0,)
        return f"pnpm={named[0] if named else _PNPM_BY_LOCKFILE.get(locked[0], 10)}"
    return "bun" if root.manager == "bun" else ""


def parse_node(output: Output) -> SuiteReport | None:
    found = (parse_jest(output), parse_events(output), parse_junit(output, _by_file))
    reports = [report for report in found if report]
    cases = (case for report in reports for case in report.cases.values())
    finished = all(report.end is End.COMPLETE for report in reports)
    return SuiteReport.of(cases, finished=finished) if reports else None


def parse_jest(output: Output) -> SuiteReport | None:
    """Vitest writes the same format."""
    documents = [read_json(decode(c)) for n, c in output.files.items() if n.endswith(".jest.json")]
    results = [result for document in documents for result in items(document, "testResults")]
    cases = (case for result in results for case in _of_file(result, output))
    finished = all("testResults" in document for document in documents)
    return SuiteReport.of(cases, finished=finished) if documents else None


def _of_file(result: Any, output: Output) -> Iterator[Case]:
    file, red = in_repository(str(dig(result, "name")), output), False
    for test in items(result, "assertionResults"):
        titles = [*filter(None, strings(test, "ancestorTitles")), str(dig(test, "title"))]
        outcome = _OUTCOMES.get(str(dig(test, "status")), Outcome.SKIPPED)
        detail = _plain("\n".join(strings(test, "failureMessages")))
        yield Case(f"{file}::{' > '.join(titles)}", outcome, file, detail)
        red |= outcome.red
    if dig(result, "status") == "failed" and not red:
        yield Case(file, Outcome.ERROR, file, _plain(str(dig(result, "message"))), group=True)


def _plain(text: str) -> str:
    return clamp(_COLOUR.sub("", text), DETAIL_LIMIT)


def _by_file(owner: str, name: str, file: str | None) -> str:
    return "::".join(filter(None, (file, owner, name)))


NODE = Toolchain(
    name="node",
    manifests=("package.json",),
    plan=plan,
    sources=("*.test.js", "*.test.mjs", "*.test.cjs", "*.test.ts"),
)
